//! Drafts a contract from an uploaded sample.

use super::Registry;
use crate::blob::upload::Upload;
use crate::error::{Result, ServiceError};
use crate::runner::execution::InferTask;
use crate::runner::inference::Inference;
use crate::runner::task::Task;

impl Registry {
    pub async fn infer(&self, inference: Inference, upload: Upload) -> Result<String> {
        let upload = self.blobs.spooled(upload).await?;
        let task =
            InferTask { inference, input: upload.parts(), settings: self.runner.engine_settings(self.clock.now(), 0) };
        let (drafted, _) = self.runner.run(task.holding(upload)).await?;
        drafted.map_err(ServiceError::UnreadableSample)
    }
}
