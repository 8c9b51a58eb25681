fn main() {
    println!("{}", env!("WHEELWELD_BUILD_CUDA_MAJOR"));
}
