//! The bounds that keep one contract or batch from exhausting the machine.

const MIB: usize = 1 << 20;
const GIB: u64 = 1 << 30;

/// Input that exceeds a limit is rejected with a message that names the limit's setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Limits {
    pub upload_bytes: u64,
    pub decompressed_bytes: u64,
    /// The memory limit of the process that decodes a binary format.
    pub decoder_bytes: u64,
    /// The memory limit for the rows that one SQL query has to buffer.
    pub query_bytes: usize,
    pub transform_bytes: u64,
    pub transform_seconds: u64,
    pub objects: usize,
    pub record_bytes: usize,
    pub columns: usize,
    pub nesting: usize,
    pub contract_bytes: usize,
    pub checks: usize,
    pub samples: usize,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        upload_bytes: 10 * GIB,
        decompressed_bytes: 50 * GIB,
        decoder_bytes: 2 * GIB,
        query_bytes: 1024 * MIB,
        transform_bytes: 4 * GIB,
        transform_seconds: 600,
        objects: 10_000,
        record_bytes: 16 * MIB,
        columns: 10_000,
        nesting: 64,
        contract_bytes: 4 * MIB,
        checks: 20_000,
        samples: 1_000,
    };

    /// The limits for loading a stored contract. It was accepted once, so it must still load after the configured
    /// limits are lowered.
    pub const FOR_STORED_CONTRACTS: Self =
        Self { nesting: Self::MAX_NESTING, contract_bytes: usize::MAX, checks: usize::MAX, ..Self::DEFAULT };

    /// The highest allowed value of `nesting`. The JSON parser cannot go deeper, whatever the setting.
    pub const MAX_NESTING: usize = 190;
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}
