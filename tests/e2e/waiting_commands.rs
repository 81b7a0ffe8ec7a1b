//! What the commands and the page show of calls that wait.
