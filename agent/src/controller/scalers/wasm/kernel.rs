//! Extism's kernel: a second memory of blocks, through which a module's input, output and settings pass.

use std::collections::BTreeMap;
use std::ops::Range;

use muster_model::validation::quoted;
use wasmi::Error;

const MAX_BLOCK_BYTES: usize = 16 << 20;
const MAX_BLOCKS: usize = 1 << 16;
const MAX_VARIABLE_BYTES: usize = 1 << 20;
/// What a variable counts for, apart from its name and value.
const VARIABLE_OVERHEAD: usize = 64;

/// A block is known by its offset, and 0 is none.
#[derive(Default)]
pub(super) struct Kernel {
    memory: Vec<u8>,
    lengths: BTreeMap<u64, u64>,
    pub(super) input: u64,
    pub(super) output: (u64, u64),
    pub(super) error: u64,
    config: BTreeMap<String, String>,
    /// These last from call to call.
    variables: BTreeMap<Vec<u8>, Vec<u8>>,
    variable_bytes: usize,
}

impl Kernel {
    pub(super) fn new(config: BTreeMap<String, String>) -> Self {
        Self { config, ..Self::default() }
    }

    pub(super) fn begin(&mut self, input: &[u8]) -> Result<(), Error> {
        self.input = self.put(input)?;
        Ok(())
    }

    /// The call's output, or its error. Every block is freed.
    pub(super) fn end(&mut self, code: i32) -> Result<Vec<u8>, String> {
        let outcome = match (self.block(self.error), self.span(self.output.0, self.output.1)) {
            (error @ [_, ..], _) => Err(quoted(&String::from_utf8_lossy(error))),
            _ if code != 0 => Err(format!("it returned {code}")),
            (_, output) => output.map(|span| self.memory[span].to_vec()).map_err(|error| error.to_string()),
        };
        (self.memory, self.lengths, self.output, self.error) = Default::default();
        outcome
    }

    pub(super) fn alloc(&mut self, length: u64) -> Result<u64, Error> {
        if length == 0 {
            return Ok(0);
        }
        let offset = self.memory.len().max(1);
        let end = usize::try_from(length).ok().and_then(|length| offset.checked_add(length));
        let end = end.filter(|end| *end <= MAX_BLOCK_BYTES && self.lengths.len() < MAX_BLOCKS);
        self.memory.resize(end.ok_or_else(|| Error::new("it asked the host for too much memory"))?, 0);
        self.lengths.insert(offset as u64, length);
        Ok(offset as u64)
    }

    /// Some kits free their output or error as soon as they have set it.
    pub(super) fn free(&mut self, offset: u64) {
        if ![self.input, self.output.0, self.error].contains(&offset)
            && self.lengths.remove(&offset).is_some()
        {
            let end = self.lengths.last_key_value().map_or(0, |(offset, length)| offset + length);
            self.memory.truncate(end as usize);
        }
    }

    fn put(&mut self, bytes: &[u8]) -> Result<u64, Error> {
        let offset = self.alloc(bytes.len() as u64)?;
        self.store(offset, bytes).map(|()| offset)
    }

    pub(super) fn length(&self, offset: u64) -> u64 {
        self.lengths.get(&offset).copied().unwrap_or_default()
    }

    pub(super) fn block(&self, offset: u64) -> &[u8] {
        self.span(offset, self.length(offset)).map_or(&[], |span| &self.memory[span])
    }

    fn span(&self, offset: u64, length: u64) -> Result<Range<usize>, Error> {
        let end = offset.checked_add(length).filter(|end| *end <= self.memory.len() as u64);
        end.map(|end| offset as usize..end as usize)
            .ok_or_else(|| Error::new("it reached outside the host's memory"))
    }

    pub(super) fn load<const N: usize>(&self, offset: u64) -> Result<[u8; N], Error> {
        let bytes = &self.memory[self.span(offset, N as u64)?];
        Ok(std::array::from_fn(|index| bytes[index]))
    }

    pub(super) fn load_input<const N: usize>(&self, offset: u64) -> Result<[u8; N], Error> {
        self.load(self.input.saturating_add(offset))
    }

    pub(super) fn store(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        let span = self.span(offset, bytes.len() as u64)?;
        self.memory[span].copy_from_slice(bytes);
        Ok(())
    }

    pub(super) fn setting(&mut self, name: u64) -> Result<u64, Error> {
        let value = str::from_utf8(self.block(name)).ok().and_then(|name| self.config.get(name)).cloned();
        self.put(value.unwrap_or_default().as_bytes())
    }

    pub(super) fn variable(&mut self, name: u64) -> Result<u64, Error> {
        let value = self.variables.get(self.block(name)).cloned();
        self.put(&value.unwrap_or_default())
    }

    /// Without a value it is removed.
    pub(super) fn set_variable(&mut self, name: u64, value: u64) -> Result<(), Error> {
        let (name, value) = (self.block(name).to_vec(), self.block(value).to_vec());
        let size = |value: &[u8]| VARIABLE_OVERHEAD + name.len() + value.len();
        self.variable_bytes -= self.variables.remove(&name).map_or(0, |old| size(&old));
        if self.variable_bytes + size(&value) > MAX_VARIABLE_BYTES {
            return Err(Error::new("its variables would pass 1 MiB"));
        }
        if !value.is_empty() {
            self.variable_bytes += size(&value);
            self.variables.insert(name, value);
        }
        Ok(())
    }
}
