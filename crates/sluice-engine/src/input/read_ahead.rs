//! Runs a decompressor on a thread of its own, a little ahead of its reader. Only one thread can decompress, so that one
//! should never have to wait for other work.

use std::sync::mpsc::{Receiver, sync_channel};
use std::{io, thread};

use super::Stop;

/// A small file, or a look at the start of a large one, is not worth a thread.
const PIECES_BEFORE_THREAD: usize = 8;
const PIECES_AHEAD: usize = 32;

type Piece = io::Result<Vec<u8>>;

pub struct ReadAhead<F> {
    /// The function that gives the next piece, until the thread takes it over. An empty piece or an error is the last.
    read: Option<F>,
    pieces_read: usize,
    ahead: Option<Receiver<Piece>>,
}

impl<F: FnMut() -> Piece + Send + 'static> ReadAhead<F> {
    pub fn new(read: F) -> Self {
        Self { read: Some(read), pieces_read: 0, ahead: None }
    }

    pub fn next_piece(&mut self) -> Piece {
        self.pieces_read += 1;
        if let Some(read) = self.read.take_if(|_| self.pieces_read > PIECES_BEFORE_THREAD) {
            self.ahead = Some(spawn(read).map_err(own_failure)?);
        }
        match &mut self.read {
            Some(read) => read(),
            // A thread that has died must not look like the end of the file.
            None => (self.ahead.as_ref().and_then(|ahead| ahead.recv().ok()))
                .unwrap_or_else(|| Err(own_failure(io::Error::other("the decompressor has stopped")))),
        }
    }
}

/// Marks an error that is no fault of the file.
fn own_failure(error: io::Error) -> io::Error {
    io::Error::other(Stop::Io(error))
}

/// The thread ends after the last piece, or once the receiver is dropped.
fn spawn(mut read: impl FnMut() -> Piece + Send + 'static) -> io::Result<Receiver<Piece>> {
    let (sender, receiver) = sync_channel(PIECES_AHEAD);
    thread::Builder::new().spawn(move || {
        loop {
            let piece = read();
            let is_last = !piece.as_ref().is_ok_and(|bytes| !bytes.is_empty());
            if sender.send(piece).is_err() || is_last {
                break;
            }
        }
    })?;
    Ok(receiver)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_keep_their_order_and_a_failure_is_never_taken_for_the_end() {
        for last in [3, 100] {
            let mut numbers = 0..last;
            let mut reader =
                ReadAhead::new(move || numbers.next().map(|it| vec![it]).ok_or(io::ErrorKind::InvalidData.into()));
            (0..last).for_each(|number| assert_eq!(reader.next_piece().unwrap(), [number]));
            assert_eq!(reader.next_piece().unwrap_err().kind(), io::ErrorKind::InvalidData);
            assert!(reader.next_piece().is_err());
        }
    }
}
