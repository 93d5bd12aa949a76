"""What a value means and looks like, whatever its spelling."""
