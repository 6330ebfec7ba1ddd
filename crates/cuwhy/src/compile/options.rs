//! Which of nvcc's options take a value, as its `--help` lists them.

/// What cuwhy has to do with an option's value.
#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    /// It has to be made safe for nvcc's shell.
    Path,
    Architecture,
    /// cuwhy chooses where the output goes.
    Output,
    OptionsFile,
    Other,
}

const OPTIONS: [(Value, &str); 5] = [
    (Value::Path, "-I --include-path -L --library-path -isystem --system-include -include --pre-include"),
    (Value::Architecture, "-arch --gpu-architecture -gencode --generate-code -code --gpu-code"),
    (Value::Output, "-o --output-file -odir --output-directory -MF --dependency-output -MT --dependency-target-name"),
    (Value::OptionsFile, "-optf --options-file"),
    (
        Value::Other,
        "-D --define-macro -U --undefine-macro -l --library -O --optimize -x --x -std --std -m --machine -t --threads \
         -e --entries -rdc --relocatable-device-code -ccbin --compiler-bindir -arbin --archiver-binary \
         -cudart --cudart -cudadevrt --cudadevrt -ldir --libdevice-directory -target-dir --target-directory \
         -opt-info --optimization-info -Ofc --Ofast-compile -dopt --dopt -ftemplate-depth --ftemplate-depth \
         -ftemplate-backtrace-limit --ftemplate-backtrace-limit -Xcompiler --compiler-options \
         -Xlinker --linker-options -Xarchive --archive-options -Xptxas --ptxas-options -Xnvlink --nvlink-options \
         -Xcudafe -Xcicc -Xfatbin -static-global-template-stub --static-global-template-stub \
         -device-entity-has-hidden-visibility --device-entity-has-hidden-visibility -split-compile --split-compile \
         -split-compile-extended --split-compile-extended -fdevice-time-trace --fdevice-time-trace \
         -keep-dir --keep-dir -time --time -run-args --run-args -idp --input-drive-prefix \
         -ddp --dependency-drive-prefix -dp --drive-prefix -maxrregcount --maxrregcount -ftz --ftz \
         -prec-div --prec-div -prec-sqrt --prec-sqrt -fmad --fmad -default-stream --default-stream -Werror --Werror \
         -diag-error --diag-error -diag-suppress --diag-suppress -diag-warn --diag-warn -hls --host-linker-script \
         -brief-diag --brief-diagnostics -jtd --jump-table-density -device-stack-protector --device-stack-protector \
         -compress-mode --compress-mode -frandom-seed --frandom-seed -sanitize --sanitize",
    ),
];

pub fn value_of(option: &str) -> Option<Value> {
    let has_it = |(_, names): &(Value, &str)| names.split_whitespace().any(|name| name == option);
    OPTIONS.into_iter().find(has_it).map(|(value, _)| value)
}

/// Whether the next word is this option's value.
pub fn takes_value(option: &str) -> bool {
    value_of(option).is_some()
}
