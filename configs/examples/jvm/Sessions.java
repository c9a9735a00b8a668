import java.util.Random;

/** Stands for your program. It keeps a table of sessions, and makes garbage as it replaces them. */
public class Sessions {
    public static void main(String[] arguments) {
        int[][] sessions = new int[40_000][];
        Random random = new Random(1);
        long checksum = 0;
        for (int request = 0; request < 600_000; request++) {
            int slot = random.nextInt(sessions.length);
            if (sessions[slot] != null) {
                checksum += sessions[slot][0];
            }
            sessions[slot] = new int[16 + random.nextInt(128)];
            sessions[slot][0] = request;
        }
        System.out.println("checksum " + checksum);
    }
}
