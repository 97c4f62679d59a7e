import java.io.*;
import java.util.*;
import java.util.concurrent.*;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.api.protocolrecords.*;
import org.apache.hadoop.yarn.server.api.records.*;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.*;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.ContainerUpdates;
import org.apache.hadoop.yarn.util.Records;

/**
 * A real ResourceManager, driven by one command a line on stdin. Each gets "ok" or "error".
 *
 * <p>The nodes speak the NodeManagers' own protocol to it (register, heartbeat, unregister), so
 * they can have any name and size. They start no processes.
 */
public class Cluster {
  static final ResourceManager rm = new ResourceManager();
  static final Map<NodeId, Node> nodes = new ConcurrentHashMap<>();
  static final String VERSION = org.apache.hadoop.yarn.util.YarnVersionInfo.getVersion();

  static class Node {
    NodeId id;
    int responseId;
    String illness = "";
    final List<ContainerStatus> containers = new ArrayList<>();
    MasterKey containerKey, nodeKey;

    NodeStatus status() {
      NodeHealthStatus health =
          NodeHealthStatus.newInstance(illness.isEmpty(), illness, System.currentTimeMillis());
      ResourceUtilization none = ResourceUtilization.newInstance(0, 0, 0);
      return NodeStatus.newInstance(id, responseId, containers, List.of(), health, none, none, null);
    }

    void register(int memory, int vcores) throws Exception {
      RegisterNodeManagerRequest request = RegisterNodeManagerRequest.newInstance(
          id, 8042, Resource.newInstance(memory, vcores), VERSION, List.of(), List.of());
      request.setNodeStatus(status());
      RegisterNodeManagerResponse reply = rm.getResourceTrackerService().registerNodeManager(request);
      if (reply.getNodeAction() != NodeAction.NORMAL) {
        throw new IllegalStateException(reply.getDiagnosticsMessage());
      }
      containerKey = reply.getContainerTokenMasterKey();
      nodeKey = reply.getNMTokenMasterKey();
      // The node list fails while the scheduler knows a node that has not yet sent a heartbeat.
      await(() -> {
        beat();
        var report = rm.getResourceScheduler().getNodeReport(id);
        return report != null && report.getUtilization() != null;
      });
    }

    void beat() throws Exception {
      NodeHeartbeatResponse reply = rm.getResourceTrackerService().nodeHeartbeat(
          NodeHeartbeatRequest.newInstance(status(), containerKey, nodeKey, null));
      responseId = reply.getResponseId();
      if (reply.getNodeAction() != NodeAction.NORMAL) nodes.remove(id);
    }
  }

  public static void main(String[] arguments) {
    try {
      run(arguments);
    } catch (Throwable error) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(0); // the manager's threads would keep the process alive
  }

  static void run(String[] arguments) throws Exception {
    YarnConfiguration conf = new YarnConfiguration();
    for (String setting : arguments) conf.set(setting.split("=")[0], setting.split("=", 2)[1]);
    conf.setBoolean("hadoop.security.token.service.use_ip", false); // node names do not resolve
    org.apache.hadoop.security.SecurityUtil.setConfiguration(conf);
    rm.init(conf);
    rm.start();
    Executors.newSingleThreadScheduledExecutor()
        .scheduleWithFixedDelay(Cluster::beat, 0, 100, TimeUnit.MILLISECONDS);
    System.out.println("ok");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      try {
        obey(line.split("\t", -1));
        System.out.println("ok");
      } catch (Exception error) {
        error.printStackTrace();
        System.out.println("error " + error.toString().replace('\n', ' '));
      }
    }
  }

  static synchronized void beat() {
    for (Node node : nodes.values()) {
      try {
        node.beat();
      } catch (Exception error) {
        error.printStackTrace();
      }
    }
  }

  static synchronized void obey(String[] words) throws Exception {
    NodeId id = NodeId.fromString(words[1]);
    switch (words[0]) {
      case "add" -> {
        Node node = new Node();
        node.id = id;
        node.register(Integer.parseInt(words[2]), Integer.parseInt(words[3]));
        nodes.put(id, node);
      }
      case "health" -> nodes.get(id).illness = words[2];
      case "stop" -> {
        nodes.remove(id);
        rm.getResourceTrackerService()
            .unRegisterNodeManager(UnRegisterNodeManagerRequest.newInstance(id));
      }
      case "lose" -> {
        // What the liveness monitor raises, without its ten minutes of waiting.
        nodes.remove(id);
        raise(new RMNodeEvent(id, RMNodeEventType.EXPIRE));
      }
      case "drain" -> raise(new RMNodeDecommissioningEvent(id, 3600));
      case "allocate" -> allocate(id, Integer.parseInt(words[2]), Integer.parseInt(words[3]));
      default -> throw new IllegalArgumentException(words[0]);
    }
  }

  static void raise(RMNodeEvent event) {
    rm.getRMContext().getDispatcher().getEventHandler().handle(event);
  }

  /** One container on one node, for an unmanaged application, so that nothing is launched. */
  static void allocate(NodeId id, int memory, int vcores) throws Exception {
    ApplicationId app = rm.getClientRMService().getNewApplication(null).getApplicationId();
    ApplicationSubmissionContext context = Records.newRecord(ApplicationSubmissionContext.class);
    context.setApplicationId(app);
    context.setUnmanagedAM(true);
    context.setAMContainerSpec(Records.newRecord(ContainerLaunchContext.class));
    rm.getClientRMService().submitApplication(SubmitApplicationRequest.newInstance(context));
    ApplicationAttemptId attempt = ApplicationAttemptId.newInstance(app, 1);
    await(() -> rm.getResourceScheduler().getSchedulerAppInfo(attempt) != null);
    Thread.sleep(300); // lets heartbeats that are already queued reach the scheduler
    List<ResourceRequest> asks = new ArrayList<>();
    for (String place : List.of(id.getHost(), "/default-rack", ResourceRequest.ANY)) {
      asks.add(ResourceRequest.newInstance(
          Priority.newInstance(1), place, Resource.newInstance(memory, vcores), 1));
    }
    rm.getResourceScheduler()
        .allocate(attempt, asks, null, List.of(), null, null, new ContainerUpdates());
    // FIFO gives the container to the first node that beats, and the others wait on our lock.
    await(() -> {
      nodes.get(id).beat();
      var given = rm.getResourceScheduler()
          .allocate(attempt, List.of(), null, List.of(), null, null, new ContainerUpdates());
      for (Container container : given.getContainers()) {
        nodes.get(id).containers.add(
            ContainerStatus.newInstance(container.getId(), ContainerState.RUNNING, "", 0));
      }
      return !given.getContainers().isEmpty();
    });
    await(() -> {
      nodes.get(id).beat();
      return rm.getRMContext().getRMNodes().get(id).getRunningApps().contains(app);
    });
  }

  static void await(Callable<Boolean> condition) throws Exception {
    for (int tries = 0; !condition.call(); tries++) {
      if (tries == 600) throw new TimeoutException("the scheduler did not act");
      Thread.sleep(50);
    }
  }
}
