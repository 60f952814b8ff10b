//! The byte 0x1A, with which DOS and mainframe transfers end a text file.

use sluice_contract::model::ReadOptions;
use sluice_contract::report::Notice;

use super::Stop;
use super::encoding::Text;
use super::source::Source;

const MARK: u8 = 0x1A;
/// The mark may be repeated to fill a block.
const MAX_BYTES: usize = 1024;

/// Returns the offset of the mark, if nothing but line ends and further marks follows it.
pub fn find(source: &Source) -> Result<Option<u64>, Stop> {
    let (start, tail) = source.tail(0, MAX_BYTES)?;
    let after_content = tail.iter().rposition(|byte| ![MARK, b'\r', b'\n'].contains(byte)).map_or(0, |last| last + 1);
    Ok(memchr::memchr(MARK, &tail[after_content..]).map(|at| start + (after_content + at) as u64))
}

pub fn skip(text: &mut Text, options: &ReadOptions) -> Result<(), Stop> {
    if !text.is_ending_unread
        && options.allows(options.skip_end_mark)
        && let Some(offset) = find(&text.source)?
    {
        text.source.truncate(offset)?;
        text.read.skip_end_mark = Some(true);
        if options.skip_end_mark.is_none() {
            text.notices.push(Notice::of_batch("skip_end_mark", "the end-of-file byte 0x1A was skipped"));
        }
    }
    Ok(())
}
