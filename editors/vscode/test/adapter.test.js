// Drives `cuwhy dap` as an editor does. CUWHY names the executable, if that is not on the PATH.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const root = path.resolve(__dirname, "../../..");
const [mean, chains, faults] = ["examples/mean.cu", "tests/why/chains.cu", "tests/why/faults.cu"].map((name) =>
  path.join(root, name),
);
const thread = { threadId: 1 };

function lineOf(file, text) {
  return fs.readFileSync(file, "utf8").split("\n").findIndex((line) => line.includes(text)) + 1;
}

class Editor extends DebugClient {
  static async open(context) {
    const editor = new Editor(process.env.CUWHY ?? "cuwhy", "dap", "cuwhy");
    editor.defaultTimeout = 120_000;
    editor.output = "";
    editor.on("output", (event) => (editor.output += event.body.output));
    context.after(() => editor.stop());
    await editor.start();
    editor.capabilities = (await editor.initializeRequest()).body;
    return editor;
  }

  async run(configuration) {
    await this.launchRequest({ cwd: root, ...configuration });
    await this.configurationDoneRequest();
  }

  async breakAt(file, text, condition) {
    const breakpoints = text ? [{ line: lineOf(file, text), condition }] : [];
    return (await this.setBreakpointsRequest({ source: { path: file }, breakpoints })).body.breakpoints[0];
  }

  async stops(request, reason, file, text) {
    await Promise.all([request, this.assertStoppedLocation(reason, { path: file, line: lineOf(file, text) })]);
  }

  async value(expression, context = "hover") {
    return (await this.evaluateRequest({ expression, frameId: 1, context })).body.result;
  }

  async members({ variablesReference }) {
    const { variables } = (await this.variablesRequest({ variablesReference })).body;
    return Object.fromEntries(variables.map((variable) => [variable.name, variable]));
  }

  async locals() {
    return (await this.scopesRequest({ frameId: 1 })).body.scopes[0];
  }
}

test("it steps into a call, out of it and back, and runs to the end", async (context) => {
  const editor = await Editor.open(context);
  assert.ok(editor.capabilities.supportsStepBack && editor.capabilities.supportsDataBreakpoints);
  await editor.breakAt(chains, "p.y = square", "i == 6");
  await editor.stops(editor.run({ program: chains }), "breakpoint", chains, "p.y = square");
  await editor.stops(editor.stepInRequest(thread), "step", chains, "float result");
  const { stackFrames } = (await editor.stackTraceRequest(thread)).body;
  assert.deepEqual(stackFrames.map((frame) => frame.name), ["square", "place", "main"]);
  assert.equal(stackFrames[2].line, lineOf(chains, "place<<<"));
  await editor.stops(editor.stepOutRequest(thread), "step", chains, "p.y = square");
  await editor.stops(editor.nextRequest(thread), "step", chains, "points[i] = p");
  const point = await editor.members((await editor.members(await editor.locals())).p);
  assert.deepEqual([point.x.value, point.y.value, point.tag.value], ["3", "27", "6"]);
  await editor.stops(editor.stepBackRequest(thread), "breakpoint", chains, "p.y = square");
  assert.equal(await editor.value("p.y"), "0");
  const [, exited] = await Promise.all([editor.continueRequest(thread), editor.waitForEvent("exited")]);
  assert.equal(exited.body.exitCode, 0);
  assert.match(editor.output, /total 4064\n/);
});

test("a data breakpoint stops at each change, forwards and backwards", async (context) => {
  const editor = await Editor.open(context);
  await editor.stops(editor.run({ program: mean, stopOnEntry: true }), "entry", mean, "int t =");
  const { variablesReference } = (await editor.members(await editor.locals())).part;
  const { dataId } = (await editor.dataBreakpointInfoRequest({ variablesReference, name: "[1]" })).body;
  await editor.setDataBreakpointsRequest({ breakpoints: [{ dataId, condition: "part[1] > 2" }] });
  for (const expected of ["4", "8"]) {
    await editor.stops(editor.continueRequest(thread), "data breakpoint", mean, "if (t < half)");
    assert.equal(await editor.value("part[1]"), expected);
  }
  await editor.stops(editor.reverseContinueRequest(thread), "data breakpoint", mean, "if (t < half)");
  assert.equal(await editor.value("part[1]"), "4");
});

test("it lists one thread, and the console takes the prompt's commands", async (context) => {
  const editor = await Editor.open(context);
  await editor.setFunctionBreakpointsRequest({ breakpoints: [{ name: "divide" }] });
  await editor.stops(editor.run({ program: mean }), "breakpoint", mean, "int row =");
  await editor.stops(editor.value("cuda thread 2", "repl"), "goto", mean, "int row =");
  assert.deepEqual((await editor.threadsRequest()).body.threads, [{ id: 1, name: "block (0,0,0), thread (2,0,0)" }]);
  assert.match(await editor.value("lanes threadIdx.x * 3", "repl"), /thread \(3,0,0\): 9$/);
  assert.match(await editor.value("why sums[2]", "repl"), /has 64 terms/);
  await assert.rejects(editor.value("nothing"), /no variable `nothing`/);
});

test("a finding stops it in the faulting thread", async (context) => {
  const editor = await Editor.open(context);
  await editor.stops(editor.run({ program: faults, args: ["out-of-bounds"] }), "exception", faults, "~ out-of-bounds");
  assert.equal(await editor.value("blockIdx.x * 100 + threadIdx.x * 10 + k"), "152");
  assert.match(editor.output, /error\[out-of-bounds\]/);
});

test("pause stops an endless kernel", async (context) => {
  const editor = await Editor.open(context);
  await editor.stops(editor.run({ program: faults, args: ["endless"], stopOnEntry: true }), "entry", faults, "turn = 0");
  await editor.continueRequest(thread);
  const [, stopped] = await Promise.all([editor.pauseRequest(thread), editor.waitForEvent("stopped")]);
  assert.equal(stopped.body.reason, "pause");
  assert.equal(await editor.value("data[0]"), "0");
});

test("wrong requests are refused, and the adapter lives on", async (context) => {
  const editor = await Editor.open(context);
  await assert.rejects(editor.launchRequest({}), /`program` must name/);
  await assert.rejects(editor.launchRequest({ program: "missing.cu" }), /no file `missing.cu`/);
  await assert.rejects(editor.launchRequest({ program: mean, options: ["--bogus"] }), /--bogus/);
  await assert.rejects(editor.nextRequest(thread), /not being run/);
  await editor.stops(editor.run({ program: mean, stopOnEntry: true }), "entry", mean, "int t =");
});
