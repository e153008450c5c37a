"""Argument parsing and printing. Each command wraps one public function."""
