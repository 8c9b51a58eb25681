"""What is kept between builds, and when it may be used again."""
