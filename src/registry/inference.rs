//! Drafts a contract from uploaded samples.

use sluice_engine::input::Part;

use super::Registry;
use crate::blob::upload::Upload;
use crate::error::{Result, ServiceError};
use crate::runner::execution::InferTask;
use crate::runner::inference::Inference;
use crate::runner::task::Task;

impl Registry {
    pub async fn infer(&self, inference: Inference, uploads: Vec<Upload>) -> Result<String> {
        let (mut samples, mut files, has_several) = (Vec::new(), Vec::new(), uploads.len() > 1);
        for upload in uploads {
            let name = has_several.then(|| upload.info().source);
            let file = files.push_mut(self.blobs.spooled(upload).await?);
            samples.push(file.parts().into_iter().map(|part| Part { name: name.clone(), ..part }).collect());
        }
        let task = InferTask { inference, samples, settings: self.runner.engine_settings(self.clock.now(), 0) };
        let (drafted, _) = self.runner.run(task.holding(files)).await?;
        drafted.map_err(ServiceError::UnreadableSample)
    }
}
