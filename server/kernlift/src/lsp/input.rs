//! The server's standard input, whose end means that the editor has gone.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, ReadBuf, Stdin};

/// Calls its function at the end, as requests that are under way are still waited for then.
pub struct Input<F>(pub Stdin, pub F);

impl<F: Fn() + Unpin> AsyncRead for Input<F> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let polled = Pin::new(&mut self.0).poll_read(context, buffer);
        if polled.is_ready() && buffer.filled().len() == before {
            self.1();
        }
        polled
    }
}
