//! Mends the footers that Dremio wrote.
//!
//! They keep a list of their own under a field number that the format later gave to the length of
//! a Bloom filter. Thrift skips a field of the wrong type, but the `parquet` crate misreads it.

/// Field numbers from the footer down: row groups, column chunks, metadata, Bloom filter length.
const PATH: [u64; 4] = [4, 1, 3, 15];
/// Real footers nest about half as deep.
const DEEPEST: usize = 16;

// Types of Thrift's compact protocol.
const I32: u8 = 5;
const LIST: u8 = 9;

/// The footer with a zero in place of each such list. `None` if it is not sound otherwise.
pub(super) fn without_foreign_lists(footer: &[u8]) -> Option<Vec<u8>> {
    let mut copy = Copier {
        rest: footer,
        output: Vec::new(),
        path: Vec::new(),
    };
    copy.structure(0)?;
    Some(copy.output)
}

struct Copier<'a> {
    rest: &'a [u8],
    output: Vec<u8>,
    path: Vec<u64>,
}

impl Copier<'_> {
    /// Gives the last of the bytes, if there is one.
    fn bytes(&mut self, count: u64) -> Option<u8> {
        let bytes = self.rest.split_off(..count as usize)?;
        self.output.extend(bytes);
        Some(bytes.last().copied().unwrap_or(0))
    }

    fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.bytes(1)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn structure(&mut self, depth: usize) -> Option<()> {
        let mut field = 0;
        loop {
            let (at, header) = (self.output.len(), self.bytes(1)?);
            field = match header >> 4 {
                _ if header == 0 => return Some(()),
                0 => self.varint()? >> 1,
                step => field + u64::from(step),
            };
            self.path.push(field);
            let (start, kind) = (self.output.len(), header & 0xf);
            // A boolean field has its value in its type.
            if kind > 2 {
                self.value(kind, depth + 1)?;
            }
            if kind == LIST && self.path == PATH {
                self.output[at] = header & 0xf0 | I32;
                self.output.splice(start.., [0]);
            }
            self.path.pop();
        }
    }

    fn value(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            _ if depth > DEEPEST => None,
            1..=3 => self.bytes(1).map(drop),
            4..=6 => self.varint().map(drop),
            7 => self.bytes(8).map(drop),
            8 => self
                .varint()
                .and_then(|length| self.bytes(length))
                .map(drop),
            LIST => {
                let header = self.bytes(1)?;
                let count = if header >> 4 == 15 {
                    self.varint()?
                } else {
                    (header >> 4).into()
                };
                (0..count).try_for_each(|_| self.value(header & 0xf, depth + 1))
            }
            12 => self.structure(depth),
            _ => None,
        }
    }
}
