// Unpacks Plotly and the figures, draws them, and ties the time plots and the track's slider together.
(async () => {
  const unpack = async (id) => {
    const packed = await fetch("data:;base64," + document.getElementById(id).textContent);
    return new Response(packed.body.pipeThrough(new DecompressionStream("deflate"))).text();
  };
  const [library, figures] = await Promise.all([unpack("plotly"), unpack("figures").then(JSON.parse)]);
  document.head.append(Object.assign(document.createElement("script"), { textContent: library }));

  const buttons = [["zoom2d", "pan2d", "autoScale2d", "resetScale2d"]];
  const config = { responsive: true, displaylogo: false, showTips: false, doubleClick: "reset", modeBarButtons: buttons };
  for (const [index, chart] of document.querySelectorAll(".chart").entries()) {
    await Plotly.newPlot(chart, { ...figures[index], config });
    await new Promise((resolve) => setTimeout(resolve)); // let the page show what it has
  }

  const track = document.querySelector(".track");
  if (track) {
    const timelines = [...document.querySelectorAll(".timeline")], slider = document.getElementById("time");
    const { poses, end_s, close_up_s } = track.layout.meta;
    const vehicles = poses.map((_, index) => track.data.length - poses.length + index);

    const moveCursors = () => timelines.forEach((chart) => {
      const [from, to] = chart.layout.xaxis.range, share = (slider.value - from) / (to - from);
      chart.parentNode.style.setProperty("--share", share);
      chart.parentNode.classList.toggle("has-cursor", share >= 0 && share < 0.9999);
    });
    const zoom = (range) => {
      const others = timelines.filter((chart) => `${chart.layout.xaxis.range}` !== `${range}`);
      others.forEach((chart) => (chart.layout.xaxis.range = [...range])); // or each would zoom the rest again
      others.forEach((chart) => Plotly.relayout(chart, { "xaxis.range": [...range] }));
      moveCursors();
    };
    const moveVehicles = () => {
      const steps = poses.map((pose) => Math.max(pose.t_s.findLastIndex((t) => t <= slider.valueAsNumber), 0));
      const now = (key) => poses.map((pose, index) => [pose[key][steps[index]]]);
      Plotly.restyle(track, { x: now("east"), y: now("north"), "marker.angle": now("heading").flat() }, vehicles);
      document.getElementById("clock").textContent = `${slider.valueAsNumber.toFixed(1)} s`;
      moveCursors();
    };

    timelines.forEach((chart) => chart.on("plotly_relayout", () => zoom(chart.layout.xaxis.range)));
    slider.addEventListener("input", moveVehicles);
    document.getElementById("whole").onclick = () => zoom([0, end_s]);
    document.getElementById("close-up")?.addEventListener("click", () => zoom(close_up_s));
  }
  document.body.classList.add("drawn");
})();
