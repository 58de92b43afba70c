//! The options that stand for keys of `kernlift.toml`.

use kernlift_driver::settings::Settings;

#[derive(clap::Args)]
pub struct SettingOptions {
    /// The kernel's name, in which {function} stands for the loop's function
    #[arg(long, value_name = "NAME")]
    kernel_name: Option<String>,
    /// Where the generated files go: a folder below the source's
    #[arg(long, value_name = "FOLDER")]
    output_folder: Option<String>,
    /// Threads in a block or work group: a power of two, from 8 to 1024
    #[arg(long, value_name = "N")]
    block_size: Option<u32>,
    /// Allow fused multiply-add, which changes the last digits of results
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    fma: Option<bool>,
    /// Allow the device's faster and less accurate arithmetic
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    fast_math: Option<bool>,
}

impl SettingOptions {
    pub fn given(&self) -> Settings {
        Settings {
            kernel_name: self.kernel_name.clone(),
            output_folder: self.output_folder.clone(),
            block_size: self.block_size,
            fma: self.fma,
            fast_math: self.fast_math,
        }
    }
}
