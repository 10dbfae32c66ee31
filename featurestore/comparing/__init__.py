"""`compare`: whether one configuration does better than another on the same images."""
