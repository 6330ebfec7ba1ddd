//! Streams, events and capture.

use super::{AttributeValue, is_13};
use crate::argument::{Ptr, Word, callback};
use runtime::{Handle, Result, Runtime, Status, Work};

/// Where `cudaStreamGetCaptureInfo` puts its answers. Only the status is required.
struct Answers {
    status: Ptr<u32>,
    id: Ptr<u64>,
    graph: Ptr<Handle>,
    dependencies: Ptr<Ptr<Handle>>,
    edges: Ptr<Ptr<u64>>,
    count: Ptr<usize>,
}

impl Answers {
    /// `rest` is the graph, the dependencies, the edge data and the count, each where that form of the call has it.
    fn new(status: Ptr<u32>, id: Ptr<u64>, [graph, dependencies, edges, count]: [Word; 4]) -> Self {
        Answers {
            status,
            id,
            graph: graph.cast(),
            dependencies: dependencies.cast(),
            edges: edges.cast(),
            count: count.cast(),
        }
    }

    fn give(self, runtime: &mut Runtime, stream: Handle) -> Result {
        Status::INVALID_VALUE.unless(
            self.edges.is_null() || !self.dependencies.is_null(),
            "edge data comes only with the dependencies",
        )?;
        let Some(info) = runtime.capture_info(stream)? else { return self.status.set(0).and(self.count.offer(0)) };
        self.status.set(if info.invalidated { 2 } else { 1 })?;
        self.id.offer(info.id).and(self.graph.offer(info.graph))?;
        self.dependencies.offer(Ptr::to(info.dependencies)).and(self.count.offer(info.dependencies.len()))?;
        if self.edges.is_null() { Ok(()) } else { self.edges.set(Ptr::to(vec![0; info.dependencies.len()].leak())) }
    }
}

fn update_dependencies(runtime: &mut Runtime, stream: Handle, nodes: Ptr<Handle>, count: u64, flags: u32) -> Result {
    runtime::check_flags(flags, 1)?;
    runtime.update_capture_dependencies(stream, &nodes.read(count as usize)?, flags == 1)
}

api! {
    cudaStreamCreate(runtime, to: Ptr<Handle>) { to.create(|| runtime.create_stream(0, 0)) }
    cudaStreamCreateWithFlags(runtime, to: Ptr<Handle>, flags: u32) { to.create(|| runtime.create_stream(flags, 0)) }
    cudaStreamCreateWithPriority(runtime, to: Ptr<Handle>, flags: u32, priority: i32) {
        to.create(|| runtime.create_stream(flags, priority))
    }
    cudaDeviceGetStreamPriorityRange(runtime, least: Ptr<i32>, greatest: Ptr<i32>) {
        let range = runtime.priority_range();
        least.offer(range.0).and(greatest.offer(range.1))
    }
    cudaStreamDestroy(runtime, stream: Handle) { runtime.destroy_stream(stream) }
    cudaStreamGetFlags | cudaStreamGetFlags_ptsz(runtime, stream: Handle, to: Ptr<u32>) {
        to.set(runtime.stream(stream)?.flags)
    }
    cudaStreamGetPriority | cudaStreamGetPriority_ptsz(runtime, stream: Handle, to: Ptr<i32>) {
        to.set(runtime.stream(stream)?.priority)
    }
    cudaStreamGetDevice | cudaStreamGetDevice_ptsz(runtime, stream: Handle, to: Ptr<i32>) {
        to.set(runtime.stream(stream)?.device as i32)
    }
    cudaStreamGetId | cudaStreamGetId_ptsz(runtime, stream: Handle, to: Ptr<u64>) {
        to.set(runtime.resolve_stream(stream)?)
    }
    cudaStreamSetAttribute | cudaStreamSetAttribute_ptsz(
        runtime, stream: Handle, key: u32, value: Ptr<AttributeValue>,
    ) {
        runtime.stream(stream)?.attributes.insert(super::attribute_key(key)?, value.get()?);
        Ok(())
    }
    cudaStreamGetAttribute | cudaStreamGetAttribute_ptsz(runtime, stream: Handle, key: u32, to: Ptr<u64>) {
        super::give_attribute(to, runtime.stream(stream)?.attributes.get(&super::attribute_key(key)?))
    }
    cudaStreamCopyAttributes | cudaStreamCopyAttributes_ptsz(runtime, to: Handle, from: Handle) {
        runtime.stream(to)?.attributes = runtime.stream(from)?.attributes.clone();
        Ok(())
    }
    cudaStreamSynchronize | cudaStreamSynchronize_ptsz(runtime, stream: Handle) { runtime.synchronize_stream(stream) }
    cudaStreamQuery | cudaStreamQuery_ptsz(runtime, stream: Handle) { runtime.query_stream(stream) }
    cudaStreamWaitEvent | cudaStreamWaitEvent_ptsz(runtime, stream: Handle, event: Handle, flags: u32) {
        runtime.wait_for_event(stream, event, flags)
    }
    cudaStreamAddCallback | cudaStreamAddCallback_ptsz(runtime, stream: Handle, function: u64, data: u64, flags: u32) {
        Status::INVALID_VALUE.unless(flags == 0, "the flags must be 0")?;
        runtime.submit(stream, Work::Host(callback(function, data, Some(stream))?))
    }
    cudaLaunchHostFunc | cudaLaunchHostFunc_ptsz(runtime, stream: Handle, function: u64, data: u64) {
        runtime.submit(stream, Work::Host(callback(function, data, None)?))
    }

    cudaEventCreate(runtime, to: Ptr<Handle>) { to.create(|| runtime.create_event(0)) }
    cudaEventCreateWithFlags(runtime, to: Ptr<Handle>, flags: u32) { to.create(|| runtime.create_event(flags)) }
    cudaEventDestroy(runtime, event: Handle) { runtime.destroy_event(event) }
    cudaEventRecord | cudaEventRecord_ptsz(runtime, event: Handle, stream: Handle) {
        runtime.record_event(event, stream, 0)
    }
    cudaEventRecordWithFlags | cudaEventRecordWithFlags_ptsz(runtime, event: Handle, stream: Handle, flags: u32) {
        runtime.record_event(event, stream, flags)
    }
    cudaEventSynchronize(runtime, event: Handle) { runtime.synchronize_event(event) }
    cudaEventQuery(runtime, event: Handle) { runtime.query_event(event) }
    cudaEventElapsedTime | cudaEventElapsedTime_v2(runtime, to: Ptr<f32>, start: Handle, end: Handle) {
        to.create(|| runtime.elapsed_milliseconds(start, end))
    }

    cudaStreamBeginCapture | cudaStreamBeginCapture_ptsz(runtime, stream: Handle, mode: u32) {
        runtime.begin_capture(stream, mode, None, Vec::new())
    }
    cudaStreamBeginCaptureToGraph | cudaStreamBeginCaptureToGraph_ptsz(
        runtime, stream: Handle, graph: Handle, after: Ptr<Handle>, _edges: u64, count: usize, mode: u32,
    ) {
        runtime.begin_capture(stream, mode, Some(graph), after.read(count)?)
    }
    cudaStreamEndCapture | cudaStreamEndCapture_ptsz(runtime, stream: Handle, to: Ptr<Handle>) {
        let graph = runtime.end_capture(stream);
        to.offer(*graph.as_ref().unwrap_or(&0)).and(graph.map(drop))
    }
    cudaThreadExchangeStreamCaptureMode(runtime, mode: Ptr<u32>) {
        mode.set(std::mem::replace(&mut runtime.thread.capture_mode, mode.get()?))
    }
    cudaStreamIsCapturing | cudaStreamIsCapturing_ptsz(runtime, stream: Handle, to: Ptr<u32>) {
        Answers::new(to, Ptr::NULL, [Ptr::NULL; 4]).give(runtime, stream)
    }
    cudaStreamGetCaptureInfo | cudaStreamGetCaptureInfo_ptsz(
        runtime, stream: Handle, status: Ptr<u32>, id: Ptr<u64>, graph: Word, dependencies: Word, edges: Word,
        count: Word,
    ) {
        let rest = if is_13() { [graph, dependencies, edges, count] } else { [Ptr::NULL; 4] };
        Answers::new(status, id, rest).give(runtime, stream)
    }
    cudaStreamGetCaptureInfo_v2 | cudaStreamGetCaptureInfo_v2_ptsz(
        runtime, stream: Handle, status: Ptr<u32>, id: Ptr<u64>, graph: Word, dependencies: Word, count: Word,
    ) {
        Answers::new(status, id, [graph, dependencies, Ptr::NULL, count]).give(runtime, stream)
    }
    cudaStreamGetCaptureInfo_v3 | cudaStreamGetCaptureInfo_v3_ptsz(
        runtime, stream: Handle, status: Ptr<u32>, id: Ptr<u64>, graph: Word, dependencies: Word, edges: Word,
        count: Word,
    ) {
        Answers::new(status, id, [graph, dependencies, edges, count]).give(runtime, stream)
    }
    cudaStreamUpdateCaptureDependencies | cudaStreamUpdateCaptureDependencies_ptsz(
        runtime, stream: Handle, nodes: Ptr<Handle>, third: u64, fourth: u64, fifth: u32,
    ) {
        let (count, flags) = if is_13() { (fourth, fifth) } else { (third, fourth as u32) };
        update_dependencies(runtime, stream, nodes, count, flags)
    }
    cudaStreamUpdateCaptureDependencies_v2 | cudaStreamUpdateCaptureDependencies_v2_ptsz(
        runtime, stream: Handle, nodes: Ptr<Handle>, _edges: u64, count: u64, flags: u32,
    ) {
        update_dependencies(runtime, stream, nodes, count, flags)
    }
}
