package export

// WriteWithin is Write with a smaller limit on the model's file.
var WriteWithin = write
