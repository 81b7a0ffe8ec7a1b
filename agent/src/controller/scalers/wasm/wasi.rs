//! As much of WASI as a language's runtime needs to start: a clock, chance, and output that goes nowhere.

use jiff::Timestamp;
use rand::RngExt;
use wasmi::{Caller, Error, Extern, Linker, Module, Val};

use super::host::Host;

const MODULE: &str = "wasi_snapshot_preview1";
const SUCCESS: i32 = 0;
const BAD_DESCRIPTOR: i32 = 8;
const NOT_SUPPORTED: i32 = 52;
const BUFFER_BYTES: usize = 8;
const SUBSCRIPTION_BYTES: usize = 48;
const EVENT_BYTES: usize = 32;

/// Defines whatever the module imports, so that a call which it never makes cannot keep it from starting.
pub(super) fn define(linker: &mut Linker<Host>, module: &Module) -> Result<(), Error> {
    // Go imports some twice.
    linker.allow_shadowing(true);
    for import in module.imports().filter(|import| import.module() == MODULE) {
        let Some(signature) = import.ty().func() else { continue };
        let name = import.name().to_owned();
        linker.func_new(MODULE, import.name(), signature.clone(), move |caller, arguments, results| {
            let code = call(caller, &name, arguments)?;
            match results {
                [result @ Val::I32(_)] => *result = Val::I32(code),
                _ => return Err(Error::new(format!("it imports {name} with another type"))),
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn call(mut caller: Caller<'_, Host>, name: &str, arguments: &[Val]) -> Result<i32, Error> {
    caller.data().check_time()?;
    let memory = caller.get_export("memory").and_then(Extern::into_memory);
    let memory = memory.ok_or_else(|| Error::new("it exports no memory"))?.data_mut(&mut caller);
    let numbers =
        Vec::from_iter(arguments.iter().map(|it| it.i32().unwrap_or_default().cast_unsigned() as usize));
    match (name, numbers.as_slice()) {
        ("proc_exit", &[code]) => return Err(Error::new(format!("it exited with code {code}"))),
        ("args_sizes_get" | "environ_sizes_get", &[count, bytes]) => {
            put(memory, count, &[0; 4])?;
            put(memory, bytes, &[0; 4])?;
        }
        ("args_get" | "environ_get" | "sched_yield", _) => {}
        ("clock_time_get", &[_, _, time]) => {
            put(memory, time, &(Timestamp::now().as_nanosecond() as u64).to_le_bytes())?;
        }
        ("random_get", &[buffer, length]) => rand::rng().fill(part(memory, buffer, length)?),
        ("fd_write", &[1 | 2, buffers, count, written]) => {
            let (words, _) = part(memory, buffers, count.saturating_mul(BUFFER_BYTES))?.as_chunks();
            let lengths = words.iter().skip(1).step_by(2).map(|length| u32::from_le_bytes(*length));
            let total = lengths.fold(0, u32::wrapping_add);
            put(memory, written, &total.to_le_bytes())?;
        }
        // Every wait is over at once.
        ("poll_oneoff", &[subscriptions, events, count, stored]) => {
            for index in 0..count {
                let asked = part(memory, subscriptions + index * SUBSCRIPTION_BYTES, SUBSCRIPTION_BYTES)?;
                let mut event = [0; EVENT_BYTES];
                // The caller's own word, and the kind of event.
                event[..8].copy_from_slice(&asked[..8]);
                event[10] = asked[8];
                put(memory, events + index * EVENT_BYTES, &event)?;
            }
            put(memory, stored, &(count as u32).to_le_bytes())?;
        }
        _ if name.starts_with("fd_") => return Ok(BAD_DESCRIPTOR),
        _ => return Ok(NOT_SUPPORTED),
    }
    Ok(SUCCESS)
}

fn part(memory: &mut [u8], start: usize, length: usize) -> Result<&mut [u8], Error> {
    memory
        .get_mut(start..start.saturating_add(length))
        .ok_or_else(|| Error::new("it named a place outside its memory"))
}

fn put(memory: &mut [u8], start: usize, bytes: &[u8]) -> Result<(), Error> {
    part(memory, start, bytes.len()).map(|part| part.copy_from_slice(bytes))
}
