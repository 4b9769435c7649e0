"""What a scientist asks of finished trials: fits, estimates and comparisons."""
