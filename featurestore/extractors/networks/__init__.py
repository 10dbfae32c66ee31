"""Networks: their weights, their engines and their training. All of torch is in here."""
