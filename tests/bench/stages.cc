// Times the engine on one model, in-process: stages [--benchmark_...] MODEL [NAME:DTYPE[DIMS]...]

#include <benchmark/benchmark.h>

#include <chrono>
#include <iostream>
#include <latch>

#include "base/files.h"
#include "base/refusal.h"
#include "engine/engine.h"
#include "engine/worker_pool.h"
#include "formats/input_types.h"
#include "formats/onnx_writer.h"
#include "legalize/legalize.h"
#include "lower/lower.h"
#include "onnx/checker.h"
#include "onnx/shape_inference/implementation.h"
#include "passes/simplify.h"
#include "rules/rules.h"

namespace opsmith {
namespace {

struct Subject {
  std::string ToOnnx() const { return Convert({file}, options).value().model.ToString(); }

  std::string_view file;
  v1::ConvertOptions options;
};

// Reports the seconds of each stage as a counter.
void TimeStages(benchmark::State& state, const Subject& subject) {
  using Clock = std::chrono::steady_clock;
  ReadOptions request;
  for (const std::string& text : subject.options.inputs())
    request.inputs.push_back(InputSpec::Parse(text));
  const int opset = subject.options.opset();
  while (state.KeepRunning()) {
    auto lap = [&, last = Clock::now()](const char* stage) mutable {
      const Clock::time_point start = std::exchange(last, Clock::now());
      state.counters.try_emplace(stage, 0, benchmark::Counter::kAvgIterations)
          .first->second.value += std::chrono::duration<double>(last - start).count();
    };
    Arena arena;
    std::shared_ptr<const void> storage;
    std::vector<Diagnostic> warnings;
    Graph graph = ReadSource({subject.file}, storage, arena, request);
    SetInputTypes(graph, request.inputs, arena);
    lap("read");
    graph = Lower(graph, BuiltInRegistry(), {}, opset, arena, warnings);
    lap("lower");
    graph = Simplify(graph, arena);
    lap("simplify");
    graph = Legalize(graph, BuiltInRegistry().onnx, opset, arena, warnings);
    lap("legalize");
    const OnnxFiles files = WriteOnnx(graph, {.opset = opset});
    lap("check");
    files.model.Write(1, [](int64_t, std::string_view bytes) { benchmark::DoNotOptimize(bytes); });
    lap("recipes");
  }
}

void TimeEngine(benchmark::State& state, const Subject& subject) {
  while (state.KeepRunning()) benchmark::DoNotOptimize(subject.ToOnnx());
}

void TimeLibonnx(benchmark::State& state, const Subject& subject) {
  const std::string result = subject.ToOnnx();
  const onnx::ShapeInferenceOptions strict(/*check_type_val=*/true, /*strict_mode_val=*/1);
  onnx::ModelProto model;
  while (state.KeepRunning()) {
    state.PauseTiming();
    Expect(model.ParseFromString(result), "the result does not parse");
    state.ResumeTiming();
    onnx::checker::check_model(model);
    onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(), strict);
  }
}

// A thread idles at the end of each batch, so a batch of quick jobs is a long one.
void TimePool(benchmark::State& state, const Subject& subject) {
  const int jobs =
      Convert({subject.file}, subject.options).value().statistics.node_count() < 1000 ? 256 : 32;
  WorkerPool pool(static_cast<int>(state.range()), 2 * jobs);
  while (state.KeepRunning()) {
    std::latch done(jobs);
    const auto job = [&] {
      benchmark::DoNotOptimize(subject.ToOnnx());
      done.count_down();
    };
    for (int i = 0; i < jobs; ++i) Expect(pool.TrySubmit(job), "the pool is full");
    done.wait();
  }
}

void Run(std::span<char*> arguments) {
  const MappedFile file(arguments.front());
  Subject subject = {.file = file.bytes()};
  subject.options.set_opset(kDefaultOpset);
  for (const char* input : arguments.subspan(1)) subject.options.add_inputs(input);
  const auto add = [&](const char* name, auto function) {
    return benchmark::RegisterBenchmark(name, function, subject)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
  };
  add("stages", TimeStages);
  add("engine", TimeEngine);
  add("libonnx", TimeLibonnx);
  add("pool", TimePool)->Arg(1)->Arg(2);
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace opsmith

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc < 2) {
    std::cerr << "usage: stages [--benchmark_...] MODEL [NAME:DTYPE[DIMS]...]\n";
    return 2;
  }
  opsmith::Run({argv + 1, argv + argc});
}
