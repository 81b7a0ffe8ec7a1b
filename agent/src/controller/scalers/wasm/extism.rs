//! The functions that Extism's kits import.

use wasmi::{Caller, Error, Linker};

use super::host::Host;

const MODULE: &str = "extism:host/env";

pub(super) fn define(linker: &mut Linker<Host>) -> Result<(), Error> {
    macro_rules! functions {
        ($kernel:ident; $($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {$(
            linker.func_wrap(MODULE, stringify!($name), |mut caller: Caller<'_, Host>, $($argument: $type),*| -> Result<$result, Error> {
                caller.data().check_time()?;
                let $kernel = &mut caller.data_mut().kernel;
                $body
            })?;
        )*};
    }
    functions! { kernel;
        alloc(length: u64) -> u64 = kernel.alloc(length);
        free(offset: u64) -> () = { kernel.free(offset); Ok(()) };
        length(offset: u64) -> u64 = Ok(kernel.length(offset));
        length_unsafe(offset: u64) -> u64 = Ok(kernel.length(offset));
        load_u8(offset: u64) -> u32 = kernel.load(offset).map(|[byte]| byte.into());
        load_u64(offset: u64) -> u64 = kernel.load(offset).map(u64::from_le_bytes);
        store_u8(offset: u64, byte: u32) -> () = kernel.store(offset, &[byte as u8]);
        store_u64(offset: u64, word: u64) -> () = kernel.store(offset, &word.to_le_bytes());
        input_offset() -> u64 = Ok(kernel.input);
        input_length() -> u64 = Ok(kernel.length(kernel.input));
        input_load_u8(offset: u64) -> u32 = kernel.load_input(offset).map(|[byte]| byte.into());
        input_load_u64(offset: u64) -> u64 = kernel.load_input(offset).map(u64::from_le_bytes);
        output_set(offset: u64, length: u64) -> () = { kernel.output = (offset, length); Ok(()) };
        error_set(offset: u64) -> () = { kernel.error = offset; Ok(()) };
        config_get(name: u64) -> u64 = kernel.setting(name);
        var_get(name: u64) -> u64 = kernel.variable(name);
        var_set(name: u64, value: u64) -> () = kernel.set_variable(name, value);
    }
    linker.func_wrap(MODULE, "http_request", |_: u64, _: u64| -> Result<u64, Error> {
        Err(Error::new("it may not use the network"))
    })?;
    linker.func_wrap(MODULE, "http_status_code", || 0_i32)?;
    linker.func_wrap(MODULE, "http_headers", || 0_u64)?;
    // Asks for nothing below warnings.
    linker.func_wrap(MODULE, "get_log_level", || 3_i32)?;
    for level in ["trace", "debug", "info", "warn", "error"] {
        linker.func_wrap(MODULE, &format!("log_{level}"), move |caller: Caller<'_, Host>, line: u64| {
            let line = caller.data().kernel.block(line);
            tracing::debug!(level, line = %String::from_utf8_lossy(&line[..line.len().min(1024)]), "a Wasm module logs");
        })?;
    }
    Ok(())
}
