//! The environment variables that CUDA obeys. Like the driver, the runtime reads them when it is first used.

use crate::{Result, Runtime, Status};
use report::{Cause, Event, Incomplete};

/// These answer without a device, and a program may still set the variables after them.
const WITHOUT_DEVICE: [&str; 11] = [
    "cudaLogsRegisterCallback",
    "cudaLogsUnregisterCallback",
    "cudaDriverGetVersion",
    "cudaRuntimeGetVersion",
    "cuDriverGetVersion",
    "cuGetErrorName",
    "cuGetErrorString",
    "cuGetProcAddress",
    "cuLogsRegisterCallback",
    "cuLogsUnregisterCallback",
    "free",
];

#[derive(Clone, Copy)]
pub(crate) struct Environment {
    pub launch_blocking: bool,
    has_device: bool,
}

/// The list ends at its first entry that names no device. An identifier is taken to name the first that is left.
fn visible_devices(list: &str, emulated: usize) -> usize {
    let mut seen = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let is_identifier = entry.starts_with("GPU-") || entry.starts_with("MIG-");
        let device =
            if is_identifier { (0..emulated).find(|device| !seen.contains(device)) } else { entry.parse().ok() };
        match device.filter(|device| *device < emulated) {
            Some(device) if seen.contains(&device) => return 0,
            Some(device) => seen.push(device),
            None => break,
        }
    }
    seen.len()
}

impl Runtime {
    /// Whether the call in progress needs the driver to have been initialized.
    pub fn call_needs_device(&self) -> bool {
        !WITHOUT_DEVICE.contains(&self.api)
    }

    /// Fails if the call in progress needs a device, and the environment hides them all.
    pub fn require_device(&mut self) -> Result {
        // This one gives a count of 0 as it fails, so it asks for itself.
        if !self.call_needs_device() || self.api == "cudaGetDeviceCount" { Ok(()) } else { self.read_environment() }
    }

    /// Fails if the environment hides all devices.
    pub fn read_environment(&mut self) -> Result {
        let environment = self.environment.unwrap_or_else(|| self.apply_environment());
        self.environment = Some(environment);
        if environment.has_device { Ok(()) } else { Err(Status::NO_DEVICE.quietly()) }
    }

    fn apply_environment(&mut self) -> Environment {
        let variable = |name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        let (list, emulated) = (variable("CUDA_VISIBLE_DEVICES"), self.devices.len());
        let visible = list.as_ref().map_or(emulated, |list| visible_devices(list, emulated));
        self.devices.truncate(visible.max(1));
        if let Some(list) = list.filter(|_| visible == 0) {
            let message = format!("`CUDA_VISIBLE_DEVICES={list}` hides every emulated device, so no kernel can run");
            let remedy = "unset it, or emulate more devices with `--devices`; `--require-cuda-init no` allows this";
            self.findings.reporter.send(Event::NoDevice(Incomplete::new(Cause::Setup, message).remedy(remedy)));
        }
        let launch_blocking = variable("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value.trim() == "1");
        Environment { launch_blocking, has_device: visible > 0 }
    }

    pub(crate) fn blocks_launches(&self) -> bool {
        self.environment.is_some_and(|environment| environment.launch_blocking)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_list_ends_at_its_first_bad_entry() {
        let counts =
            ["", "-1", "0", "2,0", "0,2,-1,1", "3", "0,0", "GPU-8f,GPU-a1"].map(|list| super::visible_devices(list, 3));
        assert_eq!(counts, [0, 0, 1, 2, 2, 0, 0, 2]);
    }
}
