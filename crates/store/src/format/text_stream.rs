//! A text file's bytes, decompressed and decoded.

use std::io::{BufRead, BufReader, Read};

use crate::{
    error::Result,
    object::{location::Entry, stream::Stream},
};

pub(crate) type Text = Box<dyn BufRead + Send>;

/// The extension of a file's format, in lower case: `csv` for `a.CSV.gz`.
pub(crate) fn extension(name: &str) -> String {
    let name = name.to_lowercase();
    let mut ends = name.split('.').skip(1).collect::<Vec<_>>();
    ends.pop_if(|end| ["gz", "gzip", "zst", "zstd", "bz2", "xz"].contains(end));
    ends.pop().unwrap_or_default().to_owned()
}

enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

fn compression(head: &[u8]) -> Option<Compression> {
    match head {
        [0x1f, 0x8b, ..] => Some(Compression::Gzip),
        // A frame, or a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Compression::Zstd),
        // A block, or the end of an empty stream.
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, ..] | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, ..] => {
            Some(Compression::Bzip2)
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Compression::Xz),
        _ => None,
    }
}

/// Whether the file's bytes are its text, so that it can be read from the middle: it is neither compressed nor UTF-16.
pub(crate) fn is_stored_as_read(entry: &Entry) -> Result<bool> {
    let head = entry.read_range(0..entry.size.min(8))?;
    Ok(compression(&head).is_none() && !matches!(head[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]))
}

/// Decompressed as its first bytes say, and as UTF-8 without a byte order mark.
pub(crate) fn open_text(entry: &Entry) -> Result<Text> {
    let mut stream = BufReader::new(Stream::new(entry));
    let bytes: Box<dyn Read + Send> = match compression(stream.fill_buf()?) {
        Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(stream)?),
        Some(Compression::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(stream)),
        Some(Compression::Xz) => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(stream)),
        None => Box::new(stream),
    };
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(Box::new(BufReader::with_capacity(1 << 16, LineLimit { text, since_break: 0 })))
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
