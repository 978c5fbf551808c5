//! Takes a file's checksum, as it is written or read.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use lance_io::object_writer::WriteResult;
use lance_io::traits::Writer;
use tokio::io::AsyncWrite;

const HEX_DIGITS: usize = 32;

/// A checksum in the making: the first 128 bits of BLAKE3. Its clones add to the same one.
#[derive(Clone, Default)]
pub struct Checksum(Arc<Mutex<blake3::Hasher>>);

impl Checksum {
    /// The checksum of these bytes, in hex.
    pub fn of(bytes: &[u8]) -> String {
        let checksum = Self::default();
        checksum.add(bytes);
        checksum.finish()
    }

    /// Takes the next bytes.
    pub fn add(&self, bytes: &[u8]) {
        self.0.lock().expect("not poisoned").update(bytes);
    }

    /// The checksum of all bytes so far, in hex.
    pub fn finish(&self) -> String {
        self.0.lock().expect("not poisoned").finalize().to_hex()[..HEX_DIGITS].into()
    }

    /// Gives a writer that adds to this checksum whatever it passes on.
    pub fn watching(&self, output: Box<dyn Writer>) -> Box<dyn Writer> {
        Box::new(Watched { output, checksum: self.clone() })
    }
}

struct Watched {
    output: Box<dyn Writer>,
    checksum: Checksum,
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.output).poll_write(context, bytes))?;
        self.checksum.add(&bytes[..written]);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.output).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.output).poll_shutdown(context)
    }
}

#[async_trait::async_trait]
impl Writer for Watched {
    async fn tell(&mut self) -> lance::Result<usize> {
        self.output.tell().await
    }

    async fn shutdown(&mut self) -> lance::Result<WriteResult> {
        Writer::shutdown(self.output.as_mut()).await
    }
}
