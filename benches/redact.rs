//! Not built yet.

fn main() {
    unimplemented!()
}
