//! A text file's bytes, decompressed and decoded.

use std::io::{BufRead, BufReader, Read};

use crate::{Entry, Result};

/// The extension of the format, and of the compression if any.
pub(super) fn extensions(entry: &Entry) -> (String, String) {
    let name = entry.location.name().to_lowercase();
    let mut ends = name.split('.').skip(1).collect::<Vec<_>>();
    let compression = ends.pop_if(|end| ["gz", "gzip", "zst", "zstd", "bz2", "xz"].contains(end));
    (ends.pop().unwrap_or_default().to_owned(), compression.unwrap_or_default().to_owned())
}

/// Decompressed, and as UTF-8 without a byte order mark.
pub(super) fn open_text(entry: &Entry) -> Result<impl BufRead + use<>> {
    let stream = entry.stream();
    let bytes: Box<dyn Read> = match extensions(entry).1.as_str() {
        "gz" | "gzip" => Box::new(flate2::read::MultiGzDecoder::new(stream)),
        "zst" | "zstd" => Box::new(zstd::Decoder::new(stream)?),
        "bz2" => Box::new(bzip2::read::MultiBzDecoder::new(stream)),
        "xz" => Box::new(liblzma::read::XzDecoder::new_multi_decoder(stream)),
        _ => Box::new(stream),
    };
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::with_capacity(1 << 16, LineLimit { text, since_break: 0 }))
}

const MAX_LINE_BYTES: usize = 64 << 20;

struct LineLimit<R> {
    text: R,
    since_break: usize,
}

impl<R: Read> Read for LineLimit<R> {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        let len = self.text.read(out)?;
        self.since_break =
            out[..len].iter().rev().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(self.since_break + len);
        match self.since_break > MAX_LINE_BYTES {
            true => Err(std::io::Error::other(format!("a line is longer than {} MiB", MAX_LINE_BYTES >> 20))),
            false => Ok(len),
        }
    }
}
