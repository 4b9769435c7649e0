"""How well the default model predicts real choices, and how honest its intervals are."""
