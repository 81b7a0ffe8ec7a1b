use tokio::time::Instant;

use super::*;

#[tokio::test(start_paused = true)]
async fn only_a_busy_servers_retry_after_is_waited_for() {
    let cases = [(429, "2", 2), (503, "1", 1), (429, "32", 8), (429, "soon", 0), (409, "1", 0)];
    for (status, value, want) in cases {
        let start = Instant::now();
        let response = Response::builder().status(status).header(RETRY_AFTER, value).body(()).unwrap();
        assert_eq!(hold_for_retry_after(response).await.unwrap().status(), status);
        assert_eq!(start.elapsed().as_secs(), want, "{status} {value}");
    }
}
