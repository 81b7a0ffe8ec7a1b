//! The kind of cluster that runs the games.

use std::str::FromStr;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CloudProduct {
    #[default]
    Generic,
    /// It picks each Pod's host ports itself, at admission.
    GkeAutopilot,
}

impl FromStr for CloudProduct {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "generic" => Ok(Self::Generic),
            "gke-autopilot" => Ok(Self::GkeAutopilot),
            _ => Err("expected generic or gke-autopilot"),
        }
    }
}
