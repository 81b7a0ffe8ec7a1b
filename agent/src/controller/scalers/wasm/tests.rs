use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::*;

/// `scale` answers with its setting `k`, and `count` with the number of calls since it started.
const MODULE: &str = r#"(module
  (import "extism:host/env" "alloc" (func $alloc (param i64) (result i64)))
  (import "extism:host/env" "length" (func $length (param i64) (result i64)))
  (import "extism:host/env" "store_u8" (func $store (param i64 i32)))
  (import "extism:host/env" "input_offset" (func $input (result i64)))
  (import "extism:host/env" "output_set" (func $output (param i64 i64)))
  (import "extism:host/env" "error_set" (func $error (param i64)))
  (import "extism:host/env" "config_get" (func $config (param i64) (result i64)))
  (import "extism:host/env" "var_get" (func $get (param i64) (result i64)))
  (import "extism:host/env" "var_set" (func $set (param i64 i64)))
  (import "extism:host/env" "http_request" (func $http (param i64 i64) (result i64)))
  (import "wasi_snapshot_preview1" "fd_prestat_get" (func $folder (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (global $calls (mut i32) (i32.const 0))
  (func $byte (param i32) (result i64) (local i64)
    (call $store (local.tee 1 (call $alloc (i64.const 1))) (local.get 0)) (local.get 1))
  (func $answer (param i64) (call $output (local.get 0) (call $length (local.get 0))))
  (func (export "_initialize") (global.set $calls (i32.const 48)))
  (func (export "scale") (call $answer (call $config (call $byte (i32.const 107)))))
  (func (export "echo") (call $answer (call $input)))
  (func (export "count") (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
    (call $answer (call $byte (global.get $calls))))
  (func (export "remember") (call $set (call $byte (i32.const 118)) (call $input)))
  (func (export "recall") (call $answer (call $get (call $byte (i32.const 118)))))
  (func (export "complain") (call $error (call $input)))
  (func (export "files") (result i32) (call $folder (i32.const 3) (i32.const 0)))
  (func (export "network") (drop (call $http (call $input) (i64.const 0))))
  (func (export "spin") (loop (br 0)))
  (func (export "spin_in_host") (loop (drop (call $random (i32.const 0) (i32.const 65536))) (br 0)))
  (func $recurse (export "recurse") (call $recurse))
  (func (export "grow") (drop (memory.grow (i32.const 1024))))
  (func (export "hoard") (drop (call $alloc (i64.const -1))))
  (func (export "stray") (call $store (i64.const -1) (i32.const 0)))
  (func (export "exit") (call $exit (i32.const 2))))"#;

fn plugin() -> Plugin {
    Plugin::new(&wat::parse_str(MODULE).unwrap(), [("k".into(), "v".into())].into()).unwrap()
}

fn call(plugin: &mut Plugin, function: &str) -> String {
    plugin.call(function, b"input".into()).map_or_else(|why| why, |it| String::from_utf8(it).unwrap())
}

#[test]
fn a_module_gets_its_input_and_settings_and_keeps_its_state_until_it_is_cut_short() {
    let mut plugin = plugin();
    let calls = ["scale", "echo", "count", "remember", "count", "recall", "stray", "count", "recall"];
    let seen = calls.map(|function| call(&mut plugin, function));
    assert_eq!(seen[..6], ["v", "input", "1", "", "2", "input"]);
    assert_eq!(seen[7..], ["1", ""]);
}

#[test]
fn each_limit_and_failure_is_named() {
    for (function, want) in [
        ("missing", r#"has no function "missing""#),
        ("complain", r#"failed: "input""#),
        ("files", "it returned 8"),
        ("network", "may not use the network"),
        ("spin", "ran for more than"),
        ("spin_in_host", "ran for more than"),
        ("recurse", "stack"),
        ("grow", "limited"),
        ("hoard", "too much memory"),
        ("stray", "outside the host's memory"),
        ("exit", "exited with code 2"),
    ] {
        let mut plugin = plugin();
        if function.starts_with("spin") {
            plugin.time_limit = Duration::from_millis(50);
        }
        let seen = call(&mut plugin, function);
        assert!(seen.contains(want), "{function}: {seen}");
    }
    assert!(Plugin::new(b"<html>", [].into()).is_err_and(|why| why.contains("not valid WebAssembly")));
}

#[tokio::test]
async fn a_module_is_fetched_once_for_each_spec_and_must_have_its_hash() {
    let (bytes, fetches) = (wat::parse_str(MODULE).unwrap(), Arc::new(AtomicUsize::new(0)));
    let hash =
        check_hash(&bytes, Some("0")).unwrap_err()["the module's SHA-256 is ".len()..][..64].to_uppercase();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, counted) = (format!("http://{}/m", listener.local_addr().unwrap()), fetches.clone());
    let routes =
        Router::new().route("/m", get(async move || (counted.fetch_add(1, Ordering::Relaxed), bytes).1));
    let _server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));

    let plugins = Plugins::default();
    let ask = async |generation: i64, hash: &str| {
        let object = json!({ "metadata": { "name": "a", "generation": generation } }).to_string();
        let reply = json!({ "response": { "scale": true, "replicas": generation } }).to_string();
        let rule = json!({ "from": { "url": { "url": url } }, "hash": hash, "config": { "k": reply } });
        let (object, rule) = (serde_json::from_str(&object).unwrap(), serde_json::from_value(rule).unwrap());
        plugins.ask(&object, "Wasm", &rule, || json!({})).await
    };
    assert_eq!(
        [ask(1, &hash).await, ask(1, &hash).await, ask(2, "").await],
        [1, 1, 2].map(|it| Ok(Some(it)))
    );
    assert_eq!(fetches.load(Ordering::Relaxed), 2);
    assert!(ask(3, &"0".repeat(64)).await.is_err_and(|why| why.contains("not the policy's hash")));
}

#[test]
fn a_very_large_function_runs() {
    let body = "(drop (i64.const 0x7fffffffffffffff))".repeat(20_000);
    let module = wat::parse_str(format!(r#"(module (func (export "scale") {body}))"#)).unwrap();
    assert_eq!(Plugin::new(&module, [].into()).unwrap().call("scale", Vec::new()), Ok(Vec::new()));
}

#[test]
fn loaded_modules_keep_to_one_budget_and_go_with_their_spec() {
    // Its memory is not exported, so it counts as full.
    let module = wat::parse_str(r#"(module (memory 1) (func (export "scale")))"#).unwrap();
    let (plugins, key) = (Plugins::default(), Key::new("games", "a"));
    for entry in 0..10 {
        let mut plugin = Plugin::new(&module, [].into()).unwrap();
        plugin.call("scale", Vec::new()).unwrap();
        plugins.keep(
            (key.clone(), entry.to_string()),
            Loaded { spec: (None, Some(1)), plugin, used_at: Instant::now() },
        );
    }
    for (generation, left) in [(1, 3), (2, 0)] {
        let object =
            serde_json::from_str(&json!({ "metadata": { "generation": generation } }).to_string()).unwrap();
        plugins.unload_stale(&key, Some(&object));
        assert_eq!(plugins.loaded.lock().len(), left);
    }
}
