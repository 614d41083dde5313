"""Train the shipped networks: voice activity detection, segment analysis and tempo estimation."""
