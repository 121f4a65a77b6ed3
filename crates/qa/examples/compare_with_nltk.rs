//! Lists the texts whose CMRC units differ from NLTK's, in files that
//! `scripts/record_qa_metrics.py --cmrc` wrote.

use diptych_qa::metrics::cmrc_units;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for path in std::env::args().skip(1) {
        let content = std::fs::read_to_string(&path)?;
        let mut differing = 0;
        for line in content.lines() {
            let (text, theirs): (String, Vec<String>) = serde_json::from_str(line)?;
            let ours = cmrc_units(&text);
            if ours != theirs {
                differing += 1;
                println!("ours: {}\nNLTK: {}", ours.join("|"), theirs.join("|"));
            }
        }
        println!("{path}: {differing} of {} texts differ", content.lines().count());
    }
    Ok(())
}
