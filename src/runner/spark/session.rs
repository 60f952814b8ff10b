//! One validation's session on a Spark Connect server.

use std::time::Duration;

use reqwest::header::HeaderMap;
use tonic::client::Grpc;
use tonic::codec::Streaming;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use super::messages::User;
use super::{SparkError, SparkSettings, messages as proto};

const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// Dropping a session interrupts any query that it is still running.
pub struct Session(Connection);

#[derive(Clone)]
struct Connection {
    channel: Channel,
    headers: HeaderMap,
    user: User,
    id: String,
}

impl Session {
    pub async fn open(settings: &SparkSettings) -> Result<Self, SparkError> {
        let target = settings.endpoint().map_err(|problem| SparkError::Failed(problem.to_owned()))?;
        let connecting = async {
            let mut endpoint = Endpoint::from_shared(target.url.clone())?.connect_timeout(Duration::from_secs(10));
            if target.url.starts_with("https") {
                endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
            }
            endpoint.connect().await
        };
        let channel = connecting.await.map_err(|error| {
            tracing::warn!(error = format!("{:#}", anyhow::Error::from(error)), "cannot reach Spark");
            SparkError::Failed("Spark cannot be reached".to_owned())
        })?;
        let connection = Connection {
            channel,
            headers: target.headers,
            user: User { id: target.user },
            id: uuid::Uuid::now_v7().to_string(),
        };
        let pairs =
            sluice_engine::spark::SESSION.map(|(key, value)| proto::Pair { key: key.into(), value: value.into() });
        let operation = proto::Operation { set: proto::Set { pairs: pairs.into() } };
        connection
            .call_unary(
                "Config",
                proto::Config { session: connection.id.clone(), user: connection.user.clone(), operation },
            )
            .await?;
        Ok(Self(connection))
    }

    /// Runs a query, and returns its result as Arrow IPC streams.
    pub async fn ask(&self, query: &str) -> Result<Vec<Vec<u8>>, SparkError> {
        Ok(self.execute(query).await?.into_iter().map(|batch| batch.data).collect())
    }

    /// Returns whether a query yields any rows, or None if it names a path that does not exist.
    pub async fn has_rows(&self, query: &str) -> Result<Option<bool>, SparkError> {
        match self.execute(query).await {
            Ok(batches) => Ok(Some(batches.iter().any(|batch| batch.rows > 0))),
            Err(SparkError::Unreadable(_)) => Ok(None),
            Err(other) => Err(other),
        }
    }

    async fn execute(&self, query: &str) -> Result<Vec<proto::ArrowBatch>, SparkError> {
        let plan = proto::Plan { root: proto::Relation { sql: proto::Sql { query: query.to_owned() } } };
        let request = proto::ExecutePlan { session: self.0.id.clone(), user: self.0.user.clone(), plan };
        let (mut answers, mut batches) = (self.0.call::<proto::Executed>("ExecutePlan", request).await?, Vec::new());
        while let Some(answer) = answers.message().await? {
            batches.extend(answer.batch);
        }
        Ok(batches)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let connection = self.0.clone();
        tokio::spawn(async move {
            let (session, kind) = (connection.id.clone(), proto::INTERRUPT_ALL);
            let interrupted = connection
                .call_unary(
                    "Interrupt",
                    proto::Interrupt { session: session.clone(), user: connection.user.clone(), kind },
                )
                .await;
            let released = connection
                .call_unary("ReleaseSession", proto::ReleaseSession { session, user: connection.user.clone() })
                .await;
            if let Err(status) = interrupted.and(released) {
                tracing::warn!(code = %status.code(), "cannot end a session on Spark");
            }
        });
    }
}

impl Connection {
    async fn call_unary(&self, method: &str, message: impl prost::Message + 'static) -> Result<(), Status> {
        self.call::<()>(method, message).await?.message().await.map(drop)
    }

    async fn call<T: prost::Message + Default + 'static>(
        &self,
        method: &str,
        message: impl prost::Message + 'static,
    ) -> Result<Streaming<T>, Status> {
        let mut request = Request::new(message);
        *request.metadata_mut() = MetadataMap::from_headers(self.headers.clone());
        let mut client = Grpc::new(self.channel.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES);
        client.ready().await.map_err(|_| Status::unavailable(""))?;
        let path = format!("/spark.connect.SparkConnectService/{method}").parse().map_err(|_| Status::internal(""))?;
        Ok(client.server_streaming(request, path, ProstCodec::default()).await?.into_inner())
    }
}

/// Spark's messages may quote cells, so only their error class is passed on.
impl From<Status> for SparkError {
    fn from(status: Status) -> Self {
        const TABLE_ERROR_CLASSES: [&str; 9] = [
            "FAILED_TO_CREATE_PLAN_FOR_DIRECT_QUERY",
            "TABLE_OR_VIEW_NOT_FOUND",
            "PATH_NOT_FOUND",
            "UNABLE_TO_INFER_SCHEMA",
            "FAILED_READ_FILE",
            "CANNOT_READ_FILE_FOOTER",
            "CANNOT_MERGE_SCHEMAS",
            "PARQUET_TYPE",
            "COLUMN_ALREADY_EXISTS",
        ];
        let is_class =
            |word: &&str| word.len() > 5 && word.bytes().all(|byte| byte.is_ascii_uppercase() || b"_.".contains(&byte));
        let class = status.message().split('[').nth(1).and_then(|rest| rest.split(']').next()).filter(is_class);
        match (class, status.code()) {
            (Some(class), _) if TABLE_ERROR_CLASSES.iter().any(|known| class.starts_with(known)) => {
                Self::Unreadable(format!("Spark cannot read the table: {class}"))
            }
            (Some(class), _) => Self::Failed(format!("Spark failed with {class}")),
            (None, Code::Unauthenticated | Code::PermissionDenied) => {
                Self::Failed("Spark refused the token in SLUICE_SPARK_TOKEN or SLUICE_SPARK_URL".to_owned())
            }
            (None, code) => Self::Failed(format!("Spark failed ({code:?}); its log has the cause")),
        }
    }
}
