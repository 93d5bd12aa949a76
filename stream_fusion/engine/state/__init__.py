"""What the tables store and send to each other, and which of two changes is current."""
