//! One module under an interpreter, with limits on its time and memory. It has no files and no network.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use muster_model::validation::quoted;
use wasmi::{
    CompilationMode, Config, Engine, Error, Func, Instance, Linker, Module, ResumableCall, Store,
    StoreLimitsBuilder, Val,
};

use super::host::Host;
use super::kernel::Kernel;
use super::{extism, wasi};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_MEMORY: usize = 64 << 20;
const MAX_TABLE_ELEMENTS: usize = 1 << 18;
/// About that many instructions run between two looks at the clock.
const FUEL: u64 = 1_000_000;
/// About how much larger a module is once it is translated.
const CODE_GROWTH: usize = 4;
/// What a toolchain wants called before anything else. The first that is there counts.
const INITIALIZERS: [&str; 2] = ["_initialize", "__wasm_call_ctors"];

pub(super) struct Plugin {
    module: Module,
    code_bytes: usize,
    config: BTreeMap<String, String>,
    pub(super) time_limit: Duration,
    /// `None` until the first call, and after one that was cut short, which may have left it in any state.
    running: Option<(Store<Host>, Instance)>,
}

impl Plugin {
    pub(super) fn new(bytes: &[u8], config: BTreeMap<String, String>) -> Result<Self, String> {
        // Translating a large function later would take more fuel than a call has at once.
        let mut settings = Config::default();
        settings.compilation_mode(CompilationMode::Eager).consume_fuel(true).ignore_custom_sections(true);
        let engine = Engine::new(&settings);
        let module =
            Module::new(&engine, bytes).map_err(|error| describe("is not valid WebAssembly", &error))?;
        Ok(Self {
            module,
            code_bytes: CODE_GROWTH * bytes.len(),
            config,
            time_limit: TIME_LIMIT,
            running: None,
        })
    }

    /// About what it holds between calls. A memory that it does not export counts as full.
    pub(super) fn bytes(&self) -> usize {
        let memory = |(store, instance): &(Store<Host>, Instance)| {
            instance.get_memory(store, "memory").map_or(MAX_MEMORY, |memory| memory.data_size(store))
        };
        self.code_bytes + self.running.as_ref().map_or(0, memory)
    }

    pub(super) fn call(&mut self, function: &str, input: Vec<u8>) -> Result<Vec<u8>, String> {
        let deadline = Instant::now() + self.time_limit;
        let (mut store, instance) = match self.running.take() {
            Some(running) => running,
            None => self.start(deadline).map_err(|error| describe("could not start", &error))?,
        };
        let missing = || format!("the module has no function {}", quoted(function));
        let entry = instance.get_func(&store, function).ok_or_else(missing)?;
        let host = store.data_mut();
        host.deadline = deadline;
        let code = host.kernel.begin(&input).and_then(|()| run(&mut store, entry));
        let code = code.map_err(|error| describe("failed", &error))?;
        let outcome = store.data_mut().kernel.end(code);
        self.running = Some((store, instance));
        outcome.map_err(|reason| format!("the module failed: {reason}"))
    }

    fn start(&self, deadline: Instant) -> Result<(Store<Host>, Instance), Error> {
        let limits = StoreLimitsBuilder::new().memories(1).memory_size(MAX_MEMORY).trap_on_grow_failure(true);
        let limits = limits.tables(4).table_elements(MAX_TABLE_ELEMENTS).build();
        let host =
            Host { kernel: Kernel::new(self.config.clone()), limits, deadline, time_limit: self.time_limit };
        let mut store = Store::new(self.module.engine(), host);
        store.limiter(|host| &mut host.limits);
        let mut linker = Linker::new(self.module.engine());
        extism::define(&mut linker)?;
        wasi::define(&mut linker, &self.module)?;
        // A start section cannot be resumed.
        store.set_fuel(100 * FUEL)?;
        let instance = linker.instantiate_and_start(&mut store, &self.module)?;
        if let Some(initializer) = INITIALIZERS.iter().find_map(|name| instance.get_func(&store, name)) {
            run(&mut store, initializer)?;
        }
        Ok((store, instance))
    }
}

/// Returns the function's exit code.
fn run(store: &mut Store<Host>, function: Func) -> Result<i32, Error> {
    let mut results = vec![Val::I32(0); function.ty(&*store).results().len()];
    store.set_fuel(FUEL)?;
    let mut call = function.call_resumable(&mut *store, &[], &mut results)?;
    loop {
        call = match call {
            ResumableCall::Finished => return Ok(results.first().and_then(Val::i32).unwrap_or_default()),
            ResumableCall::HostTrap(trap) => return Err(trap.into_host_error()),
            ResumableCall::OutOfFuel(paused) => {
                store.data().check_time()?;
                store.set_fuel(FUEL.max(paused.required_fuel()))?;
                paused.resume(&mut *store, &mut results)?
            }
        }
    }
}

fn describe(what: &str, error: &Error) -> String {
    format!("the module {what}: {}", quoted(&error.to_string()))
}
