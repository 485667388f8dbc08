//! The stated limits.

use std::time::Duration;

pub const BODY_BYTES: usize = 16_000_000;
/// The memory that all bodies may take together, as they arrive and once they are parsed.
pub const ALL_BODIES_BYTES: usize = 192_000_000;
pub const CONNECTIONS: usize = 4096;
/// The most pairs, measurements, candidates, planned probes or ranked services in one request.
pub const BATCH: usize = 100_000;
pub const QUANTILES: usize = 20;
/// The most pairs that one request may have ranked.
pub const RANKED_PAIRS: usize = 50_000_000;
/// The most pairs of one placement, which holds them all in memory.
pub const PLACED_PAIRS: usize = 10_000_000;
/// The longest id, attribute or idempotency key.
pub const TEXT_BYTES: usize = 2_000;
/// The most attribute names that one side may be given, beside those of the model file.
pub const ATTRIBUTE_NAMES: usize = 32;
pub const DEFAULT_NEW_IDS: usize = 100_000;
/// Measurements are refused while so many are stored and not yet applied.
pub const BACKLOG: i64 = 1_000_000;
/// How far a time may lie ahead of the model's newest, where slices are numbered.
pub const SLICES_AHEAD: i64 = 10_000;
/// How far a time may lie ahead of both the clock and the model's newest.
pub const MILLISECONDS_AHEAD: i64 = 24 * 3_600_000;
/// How long a request in flight may take to finish at shutdown.
pub const PATIENCE: Duration = Duration::from_secs(30);
