//! An answer as an Arrow IPC stream.

use std::io::Write;

use arrow::ipc::writer::StreamWriter;

use crate::error::Result;
use crate::query::Answer;

pub fn write(answer: &mut Answer, out: &mut dyn Write) -> Result<()> {
    let mut stream = StreamWriter::try_new(out, &answer.schema)?;
    while let Some(batch) = answer.next_batch()? {
        stream.write(&batch)?;
        // A reader may want no more than the first rows, and the next may be long in coming.
        stream.flush()?;
    }
    Ok(stream.finish()?)
}
