//! The flags for limits. They are grouped so that each command shows only the ones that apply to it.

use bytesize::ByteSize;
use clap::Args;
use sluice_contract::limits::Limits;

use super::settings::in_range;

/// Caps a size at 1 GiB, because a block of text is indexed with 32 bits.
fn capped_size(size: ByteSize) -> usize {
    size.0.min(1 << 30) as usize
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Limits")]
pub struct ContractLimits {
    /// The largest contract
    #[arg(long, env = "SLUICE_MAX_CONTRACT_BYTES", value_name = "SIZE", default_value_t = ByteSize(Limits::DEFAULT.contract_bytes as u64))]
    max_contract_bytes: ByteSize,
    /// The most checks of a contract, and the most segments of a check
    #[arg(long, env = "SLUICE_MAX_CHECKS", value_name = "N", default_value_t = Limits::DEFAULT.checks)]
    max_checks: usize,
    /// The deepest nesting in a batch or contract
    #[arg(long, env = "SLUICE_MAX_NESTING", value_name = "N", default_value_t = Limits::DEFAULT.nesting)]
    #[arg(value_parser = in_range::<usize>(1..=Limits::MAX_NESTING as u64))]
    max_nesting: usize,
}

impl ContractLimits {
    pub fn limits(&self) -> Limits {
        Limits {
            contract_bytes: capped_size(self.max_contract_bytes),
            checks: self.max_checks,
            nesting: self.max_nesting,

            ..Limits::DEFAULT
        }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Limits")]
pub struct BatchLimits {
    /// The largest batch after decompression
    #[arg(long, env = "SLUICE_MAX_DECOMPRESSED_BYTES", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(Limits::DEFAULT.decompressed_bytes))]
    max_decompressed_bytes: ByteSize,
    /// The most memory for decoding one Parquet, Arrow or xlsx batch
    #[arg(long, env = "SLUICE_MAX_DECODER_BYTES", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(Limits::DEFAULT.decoder_bytes))]
    max_decoder_bytes: ByteSize,
    /// The most bytes of rows that one SQL query may hold, for a window, a sort or a subquery
    #[arg(long, env = "SLUICE_MAX_QUERY_BYTES", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(Limits::DEFAULT.query_bytes as u64))]
    max_query_bytes: ByteSize,
    /// The most objects of a batch under a prefix, or files in a folder
    #[arg(long, env = "SLUICE_MAX_OBJECTS", value_name = "N", default_value_t = Limits::DEFAULT.objects)]
    max_objects: usize,
    /// The longest record of a text batch
    #[arg(long, env = "SLUICE_MAX_RECORD_BYTES", value_name = "SIZE", default_value_t = ByteSize(Limits::DEFAULT.record_bytes as u64))]
    max_record_bytes: ByteSize,
    /// The most columns of a batch
    #[arg(long, env = "SLUICE_MAX_COLUMNS", value_name = "N", default_value_t = Limits::DEFAULT.columns)]
    max_columns: usize,
    /// The most samples per check that a run may ask for
    #[arg(long, env = "SLUICE_MAX_SAMPLES", value_name = "N", default_value_t = Limits::DEFAULT.samples)]
    max_samples: usize,
    #[command(flatten)]
    rest: ContractLimits,
}

impl BatchLimits {
    pub fn limits(&self) -> Limits {
        Limits {
            decompressed_bytes: self.max_decompressed_bytes.0,
            decoder_bytes: self.max_decoder_bytes.0,
            query_bytes: usize::try_from(self.max_query_bytes.0).unwrap_or(usize::MAX),
            objects: self.max_objects,
            record_bytes: capped_size(self.max_record_bytes),
            columns: self.max_columns,
            samples: self.max_samples,
            ..self.rest.limits()
        }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Limits")]
pub struct AllLimits {
    /// The most memory for a pipeline's transform, which holds its sources' rows
    #[arg(long, env = "SLUICE_MAX_TRANSFORM_BYTES", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(Limits::DEFAULT.transform_bytes))]
    max_transform_bytes: ByteSize,
    /// The longest that a pipeline's transform may run
    #[arg(long, env = "SLUICE_MAX_TRANSFORM_SECONDS", value_name = "SECONDS", default_value_t = Limits::DEFAULT.transform_seconds)]
    max_transform_seconds: u64,
    #[command(flatten)]
    rest: BatchLimits,
}

impl AllLimits {
    pub fn limits(&self) -> Limits {
        Limits {
            transform_bytes: self.max_transform_bytes.0,
            transform_seconds: self.max_transform_seconds,
            ..self.rest.limits()
        }
    }
}
