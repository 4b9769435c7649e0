"""What an experiment, a trial and an answer are. Nothing here imports torch."""
