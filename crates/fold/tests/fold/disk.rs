//! A disk in memory that counts what is asked of it, and fails when told to.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use keyfold_fold::{Disk, SpillFile};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Create,
    Write,
    Read,
}

#[derive(Debug, Default)]
struct Log {
    counts: [usize; 3],
    open_files: usize,
    failure: Option<(Operation, usize)>,
}

#[derive(Clone, Debug, Default)]
pub struct TestDisk(Arc<Mutex<Log>>);

impl TestDisk {
    /// Fails one operation of a kind, counted from one, and no other.
    pub fn failing(operation: Operation, number: usize) -> Self {
        let disk = Self::default();
        disk.log().failure = Some((operation, number));
        disk
    }

    pub fn count(&self, operation: Operation) -> usize {
        self.log().counts[operation as usize]
    }

    pub fn open_files(&self) -> usize {
        self.log().open_files
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap()
    }

    fn attempt(&self, operation: Operation) -> io::Result<()> {
        let mut log = self.log();
        log.counts[operation as usize] += 1;
        match log.failure == Some((operation, log.counts[operation as usize])) {
            true => Err(io::ErrorKind::StorageFull.into()),
            false => Ok(()),
        }
    }
}

impl Disk for TestDisk {
    fn create(&self) -> io::Result<Box<dyn SpillFile>> {
        self.attempt(Operation::Create)?;
        self.log().open_files += 1;
        Ok(Box::new(File {
            disk: self.clone(),
            bytes: Mutex::default(),
        }))
    }
}

struct File {
    disk: TestDisk,
    bytes: Mutex<Vec<u8>>,
}

impl SpillFile for File {
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.disk.attempt(Operation::Write)?;
        let mut file = self.bytes.lock().unwrap();
        assert!(offset as usize <= file.len(), "a file has no holes");
        // What a pile writes over, it must never read again.
        file.truncate(offset as usize);
        file.extend_from_slice(bytes);
        Ok(())
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.disk.attempt(Operation::Read)?;
        bytes.copy_from_slice(&self.bytes.lock().unwrap()[offset as usize..][..bytes.len()]);
        Ok(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.disk.log().open_files -= 1;
    }
}
