//! A launch that CUDA refuses.

use explain::call::Call;
use explain::draft::Draft;
use explain::host::value_origin;
use explain::sizing::rounded_up;
use explain::source::{Expr, LaunchText, only};
use explain::words::{self, AXES, bytes, count, number, shape, volume};
use model::{Limit, RefusedLaunch};
use report::{Edit, Location};

const MOST_THREADS: u64 = 1024;

pub fn refused(call: &Call, launch: &RefusedLaunch, draft: &mut Draft) {
    let name = words::kernel_name(&launch.kernel);
    let text = call.frames.launch(&launch.kernel);
    let written = |position: usize| text.as_ref().and_then(|text| text.configuration.get(position));
    let origin = |position: usize| {
        written(position).map(|expr| value_origin(expr).location()).or_else(|| call.frames.location())
    };
    let threads = volume(launch.block);
    let product = match launch.block {
        [_, 1, 1] => count(threads, "thread"),
        [x, y, 1] => format!("{x} x {y} = {} threads", number(threads)),
        [x, y, z] => format!("{x} x {y} x {z} = {} threads", number(threads)),
    };
    let reason = match &launch.limit {
        Limit::Empty => {
            let (position, what) = if volume(launch.grid) == 0 { (0, "grid") } else { (1, "block") };
            draft.cause(&origin(position), format!("the {what} is {}", shape([launch.grid, launch.block][position])));
            let divisions = written(position).map(rounded_up).unwrap_or_default();
            draft.fix("round up", divisions.iter().map(|(division, mended)| division.replaced_by(mended)));
            written(position).inspect(|shape| draft.trace_back(shape, &call.frames));
            draft.help(match divisions.first() {
                Some((_, mended)) => format!("integer division rounds down; round up with `{mended}`"),
                None => "skip the launch when there is nothing to do".into(),
            });
            format!("its {what} is empty")
        }
        Limit::BlockAxis { axis, most } if threads <= MOST_THREADS => {
            draft.cause(&origin(1), format!("the block is {}", shape(launch.block)));
            draft.help("put the long dimension on x or y");
            format!("blockDim.{} is {}, over the limit of {}", AXES[*axis], number(launch.block[*axis]), number(*most))
        }
        Limit::BlockThreads { .. } | Limit::BlockAxis { .. } => {
            draft.cause(&origin(1), product);
            written(1).inspect(|shape| draft.trace_back(shape, &call.frames));
            let help = oversized_block(launch, text.as_ref(), draft);
            draft.help(help);
            format!("a block of {} threads is over the limit of {}", number(threads), number(MOST_THREADS))
        }
        Limit::GridAxis { axis, most } => {
            draft.cause(&origin(0), format!("the grid is {}", shape(launch.grid)));
            draft.help(match axis {
                0 => "use fewer blocks, each of which loops over several parts of the data",
                _ => "put the long dimension on x, which takes up to 2,147,483,647 blocks, and index it with `blockIdx.x`",
            });
            format!("gridDim.{} is {}, over the limit of {}", AXES[*axis], number(launch.grid[*axis]), number(*most))
        }
        Limit::LaunchBounds { most } => {
            draft.cause(&origin(1), product);
            let bounds = text.as_ref().and_then(launch_bounds);
            draft.cause(&bounds, format!("at most {} threads", number(*most)));
            // The bound may be what the kernel's arrays are sized for, so the launch gives way if its grid follows.
            draft.fix(
                "launch as many threads as the kernel allows",
                [text.as_ref().and_then(|text| resized_block(text, &most.to_string()))],
            );
            draft.help(format!("launch at most {most} threads per block, or raise `__launch_bounds__` to {threads}"));
            format!("a block of {} threads is over its `__launch_bounds__` of {}", number(threads), number(*most))
        }
        Limit::SharedMemory { static_bytes, most, opt_in } => {
            let asked = launch.dynamic_shared;
            draft.cause(&origin(2), bytes(asked));
            if *static_bytes > 0 {
                draft.note(format!("the kernel's own `__shared__` arrays take another {}", bytes(*static_bytes)));
            }
            let size = written(2).map_or(asked.to_string(), |size| size.span.text());
            let allow = format!("cudaFuncSetAttribute({name}, cudaFuncAttributeMaxDynamicSharedMemorySize, {size})");
            let edit = text.as_ref().and_then(|text| text.span.statement_before(&format!("{allow};")));
            draft.fix("allow that much shared memory", [edit.filter(|_| asked <= *opt_in)]);
            draft.help(if asked <= *opt_in {
                format!("allow it first: `{allow}`")
            } else {
                format!(
                    "the size is per block, and no setting allows more than {}: use smaller tiles, or global memory",
                    bytes(*opt_in)
                )
            });
            format!("{} of dynamic shared memory is over the limit of {}", bytes(asked), number(*most))
        }
        Limit::Resident { most } => {
            draft.cause(
                &call.argument(1).map(|grid| value_origin(grid).location()).or_else(|| origin(0)),
                count(volume(launch.grid), "block"),
            );
            draft.help("size the grid with `cudaOccupancyMaxActiveBlocksPerMultiprocessor` times the number of multiprocessors, and loop over the data");
            format!("a cooperative launch can have only the {} blocks that run at once", number(*most))
        }
        Limit::Registers { registers, most } => {
            draft.cause(&origin(1), product);
            draft.note("the threads of a block share 65,536 registers, and ptxas decides how many each one takes");
            draft.help(format!("launch at most {most} threads per block, or declare the kernel with `__launch_bounds__({threads})` so that it takes fewer registers"));
            format!(
                "with {registers} registers each, a block can have {} threads, not {}",
                number(*most),
                number(threads)
            )
        }
        Limit::LocalMemory { bytes: needed, most } => {
            let kernel = text.as_ref().and_then(|text| only(text.span.functions_named(&text.kernel)));
            draft.cause(&kernel.map(|kernel| kernel.name()), format!("its local variables take {}", bytes(*needed)));
            draft.help("keep large arrays in memory from `cudaMalloc`, with a part for each thread");
            format!("each thread needs {} of local memory, over the limit of {}", bytes(*needed), number(*most))
        }
        Limit::Other(reason) => reason.clone(),
    };
    draft.headline(format!("`{name}` never runs: {reason}"));
    let location = text.as_ref().map(|text| text.span.location()).or_else(|| call.frames.location());
    draft.primary(
        &location,
        format!("<<<{}, {}>>> is refused with {}", shape(launch.grid), shape(launch.block), launch.error),
    );
    if text
        .as_ref()
        .and_then(|text| text.span.function())
        .is_some_and(|function| !function.body().text().contains("LastError"))
    {
        draft.note("a refused launch shows only in `cudaGetLastError()`; the program runs on without its results");
    }
    draft.finding.kernel = Some(name);
}

/// Gives the block's variable another value, if the grid is computed from it and so will still cover the data.
fn resized_block(text: &LaunchText, size: &str) -> Option<Edit> {
    let [grid, block, ..] = &text.configuration[..] else { return None };
    let value = block.declaration()?.initializer()?;
    let follows = grid.expansion().iter().any(|part| part.span.has(block.span.first()));
    let needs_type = size.contains(',') && value.first() != "(";
    follows.then(|| value.unwrapped().replaced_by(if needs_type { format!("dim3({size})") } else { size.into() }))?
}

fn oversized_block(launch: &RefusedLaunch, text: Option<&LaunchText>, draft: &mut Draft) -> String {
    let is_block_count = |expr: &Expr| expr.expansion().iter().any(|part| part.span.has("/"));
    match text.map(|text| &text.configuration[..]) {
        Some([grid, block, ..])
            if volume(launch.grid) <= MOST_THREADS && is_block_count(block) && !is_block_count(grid) =>
        {
            draft.fix(
                "swap the grid and the block",
                [grid.span.replaced_by(block.span.text()), block.span.replaced_by(grid.span.text())],
            );
            format!(
                "the number of blocks comes first, then the threads per block: `<<<{}, {}>>>`",
                block.span, grid.span
            )
        }
        _ => {
            let example = [(2, "8, 8, 8"), (1, "16, 16")].into_iter().find(|(axis, _)| launch.block[*axis] > 1);
            let size = example.map_or("256", |(_, size)| size);
            draft.fix("use a fixed block", [text.and_then(|text| resized_block(text, size))]);
            let shape = if example.is_some() { format!("dim3({size})") } else { size.into() };
            format!("use a fixed block, such as `{shape}`, and enough blocks to cover the data")
        }
    }
}

fn launch_bounds(launch: &LaunchText) -> Option<Location> {
    let head = only(launch.span.functions_named(&launch.kernel))?.head();
    let start = head.find("__launch_bounds__").pop()?;
    let end = head.find(")").into_iter().find(|close| start.is_before(close))?;
    Some(start.through(&end).location())
}
