//! Blocking for this processor's caches. It orders the work, and changes no result.

use std::sync::LazyLock;

/// The L2 size to assume if the processor reports none. Arm's recent cores have this much or more.
const USUAL_L2_BYTES: usize = 512 << 10;

static L2_BYTES: LazyLock<usize> = LazyLock::new(|| reported_l2_bytes().unwrap_or(USUAL_L2_BYTES));

fn reported_l2_bytes() -> Option<usize> {
    // Linux knows better than CPUID's old leaf, which hypervisors fill in loosely.
    let size = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index2/size").ok();
    let kibibytes = size.and_then(|size| size.trim().strip_suffix('K')?.parse::<usize>().ok());
    #[cfg(target_arch = "x86_64")]
    let kibibytes =
        kibibytes.or(Some((std::arch::x86_64::__cpuid(0x8000_0006).ecx >> 16) as usize));
    kibibytes.filter(|&size| size >= 128).map(|size| size << 10)
}

/// How many left-hand rows fit the L2 cache beside a panel and the next one.
///
/// Each band reads all the weights from memory again, so overfilling a small cache costs less than small bands.
pub(crate) fn band_rows(row_bytes: usize, panel_bytes: usize) -> usize {
    (L2_BYTES.saturating_sub(2 * panel_bytes) / row_bytes).clamp(96, 384)
}

/// The bytes of the L2 cache that weights may take, beside the rows that they are multiplied by.
pub(crate) fn weight_budget() -> usize {
    *L2_BYTES / 5 * 3
}

/// The bytes of the L2 cache that some heads' queries, keys and values may take, beside their layer's operands.
pub(crate) fn projection_budget() -> usize {
    *L2_BYTES / 3
}
