//! Measures allocation against what the machine allows, and prints the ratios.

fn main() -> anyhow::Result<()> {
    anyhow::bail!("there are no scenarios yet")
}
