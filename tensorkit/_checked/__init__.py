"""`tk.checked`: `checks` turns one annotation into a check, and `decorator` runs them."""
