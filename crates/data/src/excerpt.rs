//! Quotes a user's text in a message.

/// The start of `text`, fit for one line of a terminal.
pub fn excerpt(text: &str) -> String {
    const LENGTH: usize = 60;
    let mut shown = String::new();
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == LENGTH => return shown + "…",
            control if control.is_control() => shown.extend(control.escape_default()),
            other => shown.push(other),
        }
    }
    shown
}
