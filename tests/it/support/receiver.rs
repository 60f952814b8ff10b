//! A webhook receiver on loopback.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::server::{Server, eventually};

pub const LOOPBACK_ALLOWED: (&str, &str) = ("SLUICE_WEBHOOK_HOSTS", "127.0.0.1");

#[derive(Clone)]
pub struct ReceivedRequest {
    pub headers: HeaderMap,
    pub bytes: Bytes,
    pub json: Value,
}

pub struct Receiver {
    pub url: String,
    /// Reserves the port while the receiver is down.
    idle_socket: Option<TcpSocket>,
    status: Arc<AtomicU16>,
    received: Arc<Mutex<Vec<ReceivedRequest>>>,
}

impl Receiver {
    /// Creates a receiver that refuses connections until [`Self::start_listening`].
    pub fn down() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}/hook", socket.local_addr().unwrap());
        Self { url, idle_socket: Some(socket), status: Arc::new(204.into()), received: Arc::default() }
    }

    pub fn up() -> Self {
        let mut receiver = Self::down();
        receiver.start_listening();
        receiver
    }

    pub fn start_listening(&mut self) {
        let listener = self.idle_socket.take().unwrap().listen(16).unwrap();
        let (status, received) = (self.status.clone(), self.received.clone());
        let handler = async move |headers: HeaderMap, bytes: Bytes| {
            let status = StatusCode::from_u16(status.load(Ordering::SeqCst)).unwrap();
            received.lock().unwrap().push(ReceivedRequest {
                headers,
                json: serde_json::from_slice(&bytes).unwrap(),
                bytes,
            });
            let pause = (status == StatusCode::TOO_MANY_REQUESTS).then_some([("retry-after", "600")]);
            (status, [("location", "/elsewhere")], pause, ())
        };
        tokio::spawn(async { axum::serve(listener, Router::new().fallback(handler)).await });
    }

    pub fn respond_with(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    /// Registers this receiver as a webhook, and returns the webhook's route and its secret.
    pub async fn subscribe(&self, server: &Server, mut options: Value) -> (String, String) {
        options["url"] = json!(self.url);
        let created = server.post("/v1/webhooks", options.to_string()).await.expect(201);
        (created.location(), created.json["secret"].as_str().unwrap().to_owned())
    }

    /// Waits until at least `count` messages have arrived, and returns all of them.
    pub async fn messages(&self, count: usize) -> Vec<ReceivedRequest> {
        eventually(async || Some(self.received.lock().unwrap().clone()).filter(|all| all.len() >= count)).await
    }
}
