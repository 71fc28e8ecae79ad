"""Functions that turn a function into its derivative, and ops of the user's own."""
