mod diagnostic;
fn main() {}
