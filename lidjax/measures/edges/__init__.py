"""What the edges say of the features and the labels at their ends."""
