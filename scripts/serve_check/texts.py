"""What the clients send. None of it may appear in the server's log."""

KEY = "made-up-key-7c1f0e"
WRONG_KEY = "wrong-key-93ab52"

TEXTS = [
    "The ferry left at dawn.",
    "Snow fell on Oslo",
    "熊猫吃竹子。",
    "Café \U0001f52c opens\tin Oslo",
    'She reads "the\\text"\nin town',
]
QUERY = "Where is the fox?"
CONTEXT = "Café \U0001f52c is closed. The quick brown fox is in the old town"
MASKED = "The [MASK] left at dawn."
# More tokens than any of the models reads at once.
LONG = "The quick brown fox jumps over the lazy dog. " * 70 + "Snow fell on the old town"
MANY = [f"The library opens at {number}" for number in range(1000)]

SENT = [KEY, WRONG_KEY, *TEXTS, QUERY, CONTEXT, MASKED, LONG[:40], "The library opens"]
